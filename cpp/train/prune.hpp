#pragma once

#include <vector>

#include "model/tree.hpp"

namespace gapforest::train {

// Minimal cost-complexity pruning: keeps the smallest subtree that minimises its leaves' weighted
// impurity plus `alpha` a leaf. Leaves get no values. Returns, by node, its number before.
std::vector<NodeId> prune(model::Tree& tree, double alpha);

}  // namespace gapforest::train
