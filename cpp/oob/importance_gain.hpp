// The sums behind OOB gain (Li, Wang, Basu, Kumbier and Yu 2019).
//
// A node's value is the weighted mean of its leaves' predictions, one number for each slot. A row
// that goes from a split to a child takes the step value(child) - value(split). A feature's credit
// for the row is the sum of the steps at the splits that read it; the features of an oblique split
// share its step equally. The gain is the covariance of that credit with the target.
//
// The steps at a split average to zero over its in-bag rows, but need not over its OOB rows, as
// when class weights tilt the bag. That mean step is the split's drift. It says nothing of the
// feature, yet earns credit wherever the splits above have found high or low targets.
#pragma once

#include <vector>

#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"
#include "oob/folds.hpp"

namespace gapforest::oob {

// The targets less their mean, written so that classes stay sparse: a row's residual is the sum,
// over its entries (slot, x), of x * (unit vector of slot - offset). A class is one entry of 1 with
// the class shares as the offset. Numbers are centred beforehand, and have an offset of zero.
struct Residuals {
  // Slots x training rows.
  SparseMatrix entries;
  // By slot.
  std::vector<double> offset;
};

// Rising, the features that any split reads.
std::vector<FeatureId> split_features(const model::Forest& forest);

// A matrix with a column for each of `split_features`, summed over trees and their OOB rows:
//   one row for each fold, of weight * dot(credit, residual); then
//   one row for each slot, of weight * credit; then
//   one row of weight * dot(credit, residual), with each step replaced by its split's drift.
std::vector<double> gain_sums(const model::Forest& forest, const model::RowLeaves& leaves,
                              const Residuals& residuals, const Folds& folds,
                              const Execution& execution);

}  // namespace gapforest::oob
