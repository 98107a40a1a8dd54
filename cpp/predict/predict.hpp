// A forest's prediction: the mean over its trees of what the row's leaf holds.
#pragma once

#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"

namespace gapforest::predict {

// Calls use(slot, value) for what `leaf` adds to the sum over trees.
template <class Use>
void for_each_contribution(const model::Tree& tree, const model::Node& leaf, const Outputs& outputs,
                           bool hard_voting, Use use) {
  if (hard_voting && leaf.kind() == model::NodeKind::vector_leaf) {
    tree.for_each_vote(leaf, outputs, use);
  } else {
    tree.for_each_value(leaf, use);
  }
}

// Fills `means`, rows x slots, with the mean over trees of leaf values or of votes.
void predict(const model::Forest& forest, const Matrix& features, bool hard_voting,
             const Execution& execution, double* means);

}  // namespace gapforest::predict
