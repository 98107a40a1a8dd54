// Each criterion's impurity of a whole node, as scikit-learn defines it.
#pragma once

#include <utility>
#include <vector>

#include "task/responses.hpp"

namespace gapforest::task {

// Summed over outputs. `classes` holds the weight of each class, and `weight` is the node's.
double class_impurity(Criterion criterion, Span<const SlotValue> classes, double weight);

// The constant that predicts some numbers best, and its loss: the weighted sum over the rows.
struct ConstantFit {
  double centre;
  double loss;
};

class ConstantFitter {
 public:
  explicit ConstantFitter(Criterion criterion) : criterion_(criterion) {}

  // `targets` is one output of `rows`, and is not constant. `weight` is the rows' total. The caller
  // already has the fit under squared error, and passes it as `least_squares`.
  ConstantFit fit(const NodeRows& rows, const double* targets, double weight,
                  ConstantFit least_squares);

 private:
  double weighted_median(const NodeRows& rows, const double* targets, double weight);

  Criterion criterion_;
  // Targets and their weights.
  std::vector<std::pair<double, double>> sorted_;
};

}  // namespace gapforest::task
