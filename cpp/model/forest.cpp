#include "model/forest.hpp"

namespace gapforest::model {

void validate(const RowLeaves& leaves, const Forest& forest) {
  require(leaves.n_trees == forest.size(), "The leaf samples belong to another forest.");
  std::vector<std::uint8_t> is_leaf;
  for (std::size_t t = 0; t < forest.size(); ++t) {
    // One byte a node keeps the random reads in the cache. A last byte stands for all bad numbers.
    is_leaf.clear();
    for (const Node& node : forest[t].nodes) is_leaf.push_back(node.is_leaf() ? 1 : 0);
    const auto n_nodes = static_cast<NodeId>(is_leaf.size());
    is_leaf.push_back(0);
    std::uint8_t all_leaves = 1;
    for (const auto cell : Span<RowLeaves::Cell>{leaves.of_tree(t), leaves.n_rows}) {
      all_leaves &= is_leaf[std::min(RowLeaves::leaf(cell), n_nodes)];
    }
    require(all_leaves != 0, "The leaf samples name a node that is not a leaf.");
  }
}

Forest join(const Forest& first, const Forest& second) {
  require(first.n_features == second.n_features && first.outputs == second.outputs,
          "Trees can be joined only if they have the same features, targets and classes.");
  Forest joined = first;
  joined.trees.insert(joined.trees.end(), second.trees.begin(), second.trees.end());
  return joined;
}

}  // namespace gapforest::model
