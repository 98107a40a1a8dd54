// What the criteria know about a whole node: its weight, impurity and prediction.
#pragma once

#include <cmath>
#include <utility>
#include <vector>

#include "base/buffer.hpp"
#include "split/sample.hpp"

namespace gapforest::split {

// The weight of a class, or the prediction for a regression target.
struct SlotValue {
  Slot slot;
  double value;
};

class NodeStatistics {
 public:
  explicit NodeStatistics(const Problem& problem);

  // For a node that has not been partitioned yet, so that its rows are still grouped by class.
  void measure(const Sample& sample, Range range);
  // For rows in any order. Leaves `group_ends` alone.
  void measure_unordered(const Sample& sample, Range range);

  [[nodiscard]] const NodeRows& node() const { return node_; }
  [[nodiscard]] double weight() const { return weight_; }
  // The mean over outputs, as scikit-learn defines it.
  [[nodiscard]] double impurity() const { return impurity_; }
  // Decided by comparing targets, not by a tolerance on the impurity.
  [[nodiscard]] bool is_pure() const { return is_pure_; }
  // By rising slot: every class that is present, or every regression target.
  [[nodiscard]] Span<const SlotValue> values() const { return {values_.data(), n_values_}; }
  // What monotonic constraints apply to: the prediction, or the share of the second class.
  [[nodiscard]] double constrained_value() const;
  // In regression, at least the weighted sum of any one target's distances from its mean.
  [[nodiscard]] double spread() const { return std::sqrt(weight_) * std::sqrt(most_squares_); }

  // In regression, one target's part of the weighted impurity.
  [[nodiscard]] double loss(std::size_t output) const { return losses_[output]; }

  // With a single class target: by class in `values`, one past its last row.
  [[nodiscard]] std::int32_t* group_ends() const { return group_ends_.data(); }

 private:
  void count_lean_groups();
  [[nodiscard]] Slot lean_class_of(RowId row) const;
  void count_grouped_classes();
  void count_classes();
  void score_classes();
  void measure_numbers();
  [[nodiscard]] double median_of(const double* targets);

  const Problem* problem_;
  NodeRows node_{};
  double weight_ = 0;
  double impurity_ = 0;
  double most_squares_ = 0;
  bool is_pure_ = false;
  Buffer<SlotValue> values_;
  std::size_t n_values_ = 0;
  std::vector<double> losses_;
  Buffer<std::int32_t> group_ends_;
  // All zero between calls.
  std::vector<double> slot_weights_;
  std::vector<std::pair<double, double>> sorted_;
};

}  // namespace gapforest::split
