#pragma once

#include <vector>

#include "base/types.hpp"

namespace gapforest::base {

// What a forest predicts. Output k fills slots first_slot[k] .. first_slot[k + 1] - 1: one slot a
// class, or a single one in regression.
struct Outputs {
  bool is_classification = false;
  std::vector<Slot> first_slot{0};

  [[nodiscard]] std::size_t count() const { return first_slot.size() - 1; }
  [[nodiscard]] std::size_t n_slots() const { return first_slot.back(); }

  bool operator==(const Outputs& other) const {
    return is_classification == other.is_classification && first_slot == other.first_slot;
  }
};

// Both throw if there is no output, or if there are more than kMaxClasses slots.
Outputs class_outputs(const std::vector<std::size_t>& n_classes);
Outputs numeric_outputs(std::size_t count);

// The training targets, rows x outputs. A class is given by its index within its output.
struct Targets {
  Outputs outputs;
  std::size_t n_rows = 0;
  std::vector<double> values;

  [[nodiscard]] double value(std::size_t row, std::size_t output) const {
    return values[(row * outputs.count()) + output];
  }

  // The slot of the row's class. Only for classification.
  [[nodiscard]] Slot slot(std::size_t row, std::size_t output) const {
    return outputs.first_slot[output] + static_cast<Slot>(value(row, output));
  }
};

// Throws unless every value is a class of its output, or a number within the limit.
void validate(const Targets& targets);

}  // namespace gapforest::base
