#include "task/regression.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <vector>

#include "base/code_path.hpp"
#include "task/impurity.hpp"
#include "task/kernels.hpp"

namespace gapforest::task {
namespace {

const CodePath kMagnifiedPath("task.magnified");

class Regression final : public Task {
 public:
  explicit Regression(const ResponseFormat& format)
      : format_(&format),
        kernels_(&simd::chosen_kernels<Kernels>()),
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
    // Not far below this, squares underflow, and every cut would seem to gain nothing.
    constexpr double kTinySquares = 0x1p-800;
    const bool is_tiny = max_squares_ < kTinySquares * std::max(node_.weight, 1.0);
    return is_tiny && format_->traits().statistic == Statistic::centred_sum ? magnified_responses()
                                                                            : plain_responses();
  }

  [[nodiscard]] double constrained_value() const override { return centres_[0].value; }

  model::Node make_leaf(Bounds bounds, model::Tree& tree) override {
    if (node_.values.size > 1) return add_vector_leaf(node_.values, 1, tree);
    return model::Node::make(model::NodeKind::scalar_leaf,
                             std::clamp(centres_[0].value, bounds.lowest, bounds.highest));
  }

 private:
  Responses& plain_responses() {
    // Each row's square may have underflowed by this much.
    constexpr double kUnderflow = std::numeric_limits<double>::min();
    // By Cauchy-Schwarz: sum w |d| <= sqrt(sum w) sqrt(sum w d^2).
    node_.deviation_bound =
        std::sqrt(node_.weight) * std::sqrt(max_squares_ + (node_.rows->count * kUnderflow));
    return node_;
  }

  // The node with its targets brought to a size near 1. Each node has its own factor, since targets
  // such as p-values span hundreds of orders of magnitude.
  const Responses& magnified_responses() {
    constexpr int kMaxExponent = 1000;
    kMagnifiedPath.mark();
    const NodeRows& rows = *node_.rows;
    const std::size_t count = rows.count;
    // Outputs that are constant in the node stay 0, as they might otherwise overflow.
    magnified_targets_.assign((centres_.size() * count) + kPadding, 0);
    double largest = 0;
    for (std::size_t output = 0; output < centres_.size(); ++output) {
      const double* targets = rows.targets(output);
      const auto [low, high] = std::minmax_element(targets, targets + count);
      if (*low == *high) continue;
      std::copy_n(targets, count, &magnified_targets_[output * count]);
      largest = std::max({largest, -*low, *high});
    }
    const double factor = std::ldexp(1.0, std::min(-std::ilogb(largest), kMaxExponent));
    for (double& target : magnified_targets_) target *= factor;

    magnified_rows_ = rows;
    magnified_rows_.all_targets = magnified_targets_.data();
    magnified_rows_.target_stride = count;
    if (!magnified_) magnified_ = std::make_unique<Regression>(*format_);
    magnified_->measure(magnified_rows_);
    Responses& responses = magnified_->plain_responses();
    responses.magnification = factor;
    return responses;
  }

  const ResponseFormat* format_;
  const Kernels* kernels_;
  ConstantFitter fitter_;
  Responses node_{};
  // The arrays that `node_` points to.
  std::vector<SlotValue> centres_;
  std::vector<double> losses_;
  // An upper bound on any output's weighted sum of squared deviations.
  double max_squares_ = 0;
  // Measures the magnified node, so that this one can still be made a leaf.
  std::unique_ptr<Regression> magnified_;
  NodeRows magnified_rows_{};
  std::vector<double> magnified_targets_;
};

}  // namespace

std::unique_ptr<Task> make_regression(const ResponseFormat& format) {
  return std::make_unique<Regression>(format);
}

}  // namespace gapforest::task
