#pragma once

#include <cstdint>
#include <vector>

#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"
#include "oob/importance_loss.hpp"

namespace gapforest::oob {

// What is shuffled, and how the harm is measured.
struct Shuffles {
  Scoring scoring = Scoring::accuracy;
  // By feature, the group that it is shuffled with, from 0 to n_groups - 1; or -1 for none.
  std::vector<FeatureId> group_of;
  std::size_t n_groups = 0;
  // A tree's shuffle depends on this and on its number, and is the same for every group.
  std::uint64_t seed = 0;
};

// Breiman's importance. Fills `drops`, trees x groups, with the drop in a tree's score on its
// out-of-bag rows (averaged over outputs) when one group of features is shuffled among them.
// `features` and `targets` are the training data; sparse rows must be sorted.
void permutation_importances(const model::Forest& forest, const Matrix& features,
                             const Targets& targets, const model::RowLeaves& leaves,
                             const Shuffles& shuffles, const Execution& execution, double* drops);

}  // namespace gapforest::oob
