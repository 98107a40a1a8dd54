// A model does not keep its training features, but the leaves of a row tell nearly where it lies:
// each split on the way to one bounds a feature. That is enough to train a second forest on.
#pragma once

#include <vector>

#include "base/parallel.hpp"
#include "model/forest.hpp"

namespace gapforest::oob {

// Estimates `features` of each row into `sketch` (rows x features), from the first `trees_per_row`
// trees for which the row is out of bag, so that its own target shapes nothing.
//   A number: the middle of the tightest bounds that those trees put on it.
//   A level:  a member of the smallest level set or range of ranks that holds it, or else NaN.
// Oblique splits are skipped, because they bound no single feature.
void sketch_rows(const model::Forest& forest, const model::RowLeaves& leaves,
                 const std::vector<FeatureId>& features, std::size_t trees_per_row,
                 const Execution& execution, double* sketch);

}  // namespace gapforest::oob
