#pragma once

#include <cstdint>
#include <vector>

#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"
#include "oob/folds.hpp"
#include "oob/importance_loss.hpp"

namespace gapforest::oob {

struct PermutationOptions {
  Scoring scoring = Scoring::accuracy;
  // Multiplies the residuals of regression, so that their squares neither overflow nor vanish.
  double residual_scale = 1;
  // By feature, the group that it is shuffled with, from 0 to n_groups - 1; or -1 for none.
  std::vector<FeatureId> group_of;
  std::size_t n_groups = 0;
  // A tree's shuffle depends on this and on its number, and is the same for every group.
  std::uint64_t seed = 0;
};

// Breiman's importance: the drop in a tree's weighted score on its out-of-bag (OOB) rows, averaged
// over outputs, when one group of features is shuffled among those rows.
struct ScoreDrops {
  // Trees x groups.
  std::vector<double> by_tree;
  // Folds x groups: the same drops, summed over trees and divided among the rows that caused them.
  std::vector<double> by_fold;
};

// `features` and `targets` are the training data; sparse rows must be sorted by column.
ScoreDrops permutation_importances(const model::Forest& forest, const Matrix& features,
                                   const Targets& targets, const model::RowLeaves& leaves,
                                   const Folds& folds, const PermutationOptions& options,
                                   const Execution& execution);

}  // namespace gapforest::oob
