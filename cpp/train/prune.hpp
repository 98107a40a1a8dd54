#pragma once

#include <vector>

#include "model/tree.hpp"

namespace gapforest {

// Minimal cost-complexity pruning: keeps the smallest subtree that minimises its leaves' weighted
// impurity plus `alpha` a leaf. Leaves get no values. Returns, by node, its number before.
std::vector<NodeId> prune(Tree& tree, double alpha);

}  // namespace gapforest
