#include "task/regression.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "task/impurity.hpp"
#include "task/kernels.hpp"

namespace gapforest::task {
namespace {

class Regression final : public Task {
 public:
  explicit Regression(const ResponseFormat& format)
      : kernels_(&simd::chosen_kernels<Kernels>()),
        fitter_(format.criterion),
        centres_(format.outputs.count()),
        losses_(centres_.size()) {
    node_.values = {centres_.data(), centres_.size()};
    node_.losses = losses_.data();
  }

  NodeSummary measure(const NodeRows& rows) override {
    // The share of a sum of squares that cancellation may have taken from it.
    constexpr double kCancellation = 0x1p-30;
    const std::size_t n_outputs = node_.values.size;
    node_.rows = &rows;
    bool is_pure = true;
    double loss = 0;
    max_squares_ = 0;
    for (std::size_t output = 0; output < n_outputs; ++output) {
      const double* targets = rows.targets(output);
      // Offsets from one of the targets keep their precision under a huge common part.
      const Moments sums = rows.count == 1
                               ? Moments{*rows.weights, 0, 0, true}
                               : kernels_->moments(rows.weights, targets, rows.count, *targets);
      const double mean_offset = sums.first / sums.weight;
      const double squares = std::max(sums.second - (sums.first * mean_offset), 0.0);
      ConstantFit fit{*targets + mean_offset, squares};
      if (!sums.is_constant) fit = fitter_.fit(rows, targets, sums.weight, fit);
      centres_[output] = {static_cast<Slot>(output), fit.centre};
      loss += losses_[output] = fit.loss;
      node_.weight = sums.weight;
      is_pure = is_pure && sums.is_constant;
      max_squares_ = std::max(max_squares_, squares + (sums.second * kCancellation));
    }
    node_.impurity = std::max(loss, 0.0) / (node_.weight * static_cast<double>(n_outputs));
    return {node_.weight, node_.impurity, is_pure};
  }

  const Responses& responses() override {
    // Each row's square may have underflowed by this much.
    constexpr double kUnderflow = std::numeric_limits<double>::min();
    // By Cauchy-Schwarz: sum w |d| <= sqrt(sum w) sqrt(sum w d^2).
    node_.deviation_bound =
        std::sqrt(node_.weight) * std::sqrt(max_squares_ + (node_.rows->count * kUnderflow));
    return node_;
  }

  [[nodiscard]] double constrained_value() const override { return centres_[0].value; }

  model::Node make_leaf(Bounds bounds, model::Tree& tree) override {
    if (node_.values.size > 1) return add_vector_leaf(node_.values, 1, tree);
    return model::Node::make(model::NodeKind::scalar_leaf,
                             std::clamp(centres_[0].value, bounds.lowest, bounds.highest));
  }

 private:
  const Kernels* kernels_;
  ConstantFitter fitter_;
  Responses node_{};
  // The arrays that `node_` points to.
  std::vector<SlotValue> centres_;
  std::vector<double> losses_;
  // An upper bound on any output's weighted sum of squared deviations.
  double max_squares_ = 0;
};

}  // namespace

std::unique_ptr<Task> make_regression(const ResponseFormat& format) {
  return std::make_unique<Regression>(format);
}

}  // namespace gapforest::task
