#include "base/targets.hpp"

#include <cmath>

namespace gapforest::base {
namespace {

constexpr const char* kTooManySlots = "A forest can predict at most 1,000,000 classes or targets.";
// Weighted sums of squares then stay far from overflow.
constexpr double kMaxTarget = 1e100;

}  // namespace

Outputs class_outputs(const std::vector<std::size_t>& n_classes) {
  require(!n_classes.empty(), "A forest needs at least one target.");
  Outputs outputs;
  outputs.is_classification = true;
  for (const std::size_t count : n_classes) {
    require(count >= 1, "Every target needs at least one class.");
    require(count <= kMaxClasses - outputs.n_slots(), kTooManySlots);
    outputs.first_slot.push_back(static_cast<Slot>(outputs.n_slots() + count));
  }
  return outputs;
}

Outputs numeric_outputs(std::size_t count) {
  require(count <= kMaxClasses, kTooManySlots);
  Outputs outputs = class_outputs(std::vector<std::size_t>(count, 1));
  outputs.is_classification = false;
  return outputs;
}

void validate(const Targets& targets) {
  const Outputs& outputs = targets.outputs;
  require(targets.values.size() == targets.n_rows * outputs.count(),
          "The targets do not match the number of outputs.");
  for (std::size_t output = 0; output < outputs.count(); ++output) {
    const double n_classes = outputs.first_slot[output + 1] - outputs.first_slot[output];
    for (std::size_t row = 0; row < targets.n_rows; ++row) {
      const double value = targets.value(row, output);
      if (outputs.is_classification) {
        require(value >= 0 && value < n_classes && value == std::floor(value),
                "A target names a class out of range.");
      } else {
        require(std::abs(value) <= kMaxTarget, "y must be finite and at most 1e100 in size.");
      }
    }
  }
}

}  // namespace gapforest::base
