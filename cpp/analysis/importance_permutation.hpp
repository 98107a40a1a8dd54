#pragma once

#include <cstdint>

#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"

namespace gapforest {

// Breiman's importance. Fills `rises`, trees x features, with the rise in a tree's mean loss on its
// out-of-bag rows (error rate or squared error, averaged over outputs) when one feature is shuffled
// among them. `features` and `targets` are the training data; sparse rows must be sorted.
void permutation_importances(const Forest& forest, const Matrix& features, const Targets& targets,
                             const RowLeaves& leaves, std::uint64_t seed,
                             const Execution& execution, double* rises);

}  // namespace gapforest
