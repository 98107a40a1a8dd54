// A model does not keep its training features, but the leaves of a row tell nearly where it lies:
// each split on the way to one bounds a feature. That is enough to train a second forest on.
#pragma once

#include <vector>

#include "base/parallel.hpp"
#include "model/forest.hpp"

namespace gapforest::oob {

// Fills `sketch`, rows x `features`, from the first `n_witnesses` trees for which each row is out
// of bag, so that a row's own target shapes nothing. A number is the middle of its tightest bounds.
// A level is the first of the smallest level set that holds it, or NaN if none does. Oblique splits
// tell nothing.
void sketch_rows(const model::Forest& forest, const model::RowLeaves& leaves,
                 const std::vector<FeatureId>& features, std::size_t n_witnesses,
                 const Execution& execution, double* sketch);

}  // namespace gapforest::oob
