// All that the split search knows of a task.
//
// Targets are what the user gave; responses are what a node's split is fitted to. In classification
// and regression they are the same. Another task may derive new responses and weights in each node,
// such as pseudo-residuals. Responses are either class labels or numbers, and nothing else.
#pragma once

#include <cstdint>

#include "base/targets.hpp"
#include "task/criterion.hpp"
#include "task/rows.hpp"

namespace gapforest::task {

// What holds for the responses of every node in a fit.
struct ResponseFormat {
  Criterion criterion = Criterion::squared_error;
  Outputs outputs;
  // The weights are integers, whose total in any bag fits 31 bits.
  bool has_whole_weights = false;
  // A weight of k must give exactly the tree that k copies of the row would. No decision may then
  // depend on the number of distinct rows.
  bool weights_are_repeats = false;
  // Rows carry no labels: the table is sorted by class, so a row's number tells its class. A row
  // then takes 8 bytes instead of 20, and partitions are that much quicker.
  bool labels_are_implicit = false;

  [[nodiscard]] const CriterionTraits& traits() const { return traits_of(criterion); }
  [[nodiscard]] bool has_labels() const { return traits().statistic == Statistic::class_weights; }
  // With one output of labels the table is sorted by class, and so are the rows of each node.
  [[nodiscard]] bool is_sorted_by_class() const { return has_labels() && outputs.count() == 1; }
};

struct SlotValue {
  Slot slot;
  double value;
};

// The responses of one node.
struct Responses {
  // The responses are its targets. Every weight is positive.
  const NodeRows* rows;
  double weight;
  // The mean over outputs, as scikit-learn defines it.
  double impurity;
  // By ascending slot. Labels: the weight of each class that is present. Numbers: the centre of
  // each output, which is its mean or its median.
  Span<const SlotValue> values;

  // Only if sorted by class: for each entry of `values`, the index just past its last row.
  std::int32_t* class_ends;

  // Only for numbers: by output, its loss around the centre, summed over the rows.
  const double* losses;
  // Only for numbers: an upper bound, for every output, on sqrt(weight * sum of w * (response -
  // mean)^2), and so (Cauchy-Schwarz) on the sum of w * |response - mean|.
  double deviation_bound;
  // Only for numbers: the responses are the targets times this power of two.
  double magnification = 1;
};

}  // namespace gapforest::task
