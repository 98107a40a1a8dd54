#include "train/prune.hpp"

namespace gapforest::train {
namespace {

// By node, whether it is worth splitting once its descendants have been pruned.
std::vector<bool> splits_to_keep(const model::Tree& tree, double alpha) {
  std::vector<bool> keep(tree.nodes.size());
  std::vector<double> costs(tree.nodes.size());
  for (std::size_t id = tree.nodes.size(); id-- > 0;) {
    const model::Node& node = tree.nodes[id];
    const double as_leaf = (tree.weights[id] / tree.weights[0] * tree.impurities[id]) + alpha;
    const double as_split = node.is_leaf() ? kInfinity : costs[node.left] + costs[node.left + 1];
    keep[id] = as_split < as_leaf;
    costs[id] = std::min(as_split, as_leaf);
  }
  return keep;
}

}  // namespace

std::vector<NodeId> prune(model::Tree& tree, double alpha) {
  const std::vector<bool> keep = splits_to_keep(tree, alpha);
  model::Tree pruned;
  pruned.seed = tree.seed;
  std::vector<NodeId> origins{0};
  for (std::size_t id = 0; id < origins.size(); ++id) {
    const NodeId origin = origins[id];
    model::Node node =
        keep[origin] ? tree.nodes[origin] : model::Node::make(model::NodeKind::scalar_leaf, 0);
    if (node.kind() == model::NodeKind::subset) {
      const std::uint64_t* offsets = &tree.level_offsets[node.index()];
      node.value = pruned.add_level_set({tree.levels.data() + offsets[0], offsets[1] - offsets[0]});
    } else if (node.kind() == model::NodeKind::oblique) {
      node.feature = pruned.add_projection(tree.projections[node.feature]);
    }
    if (keep[origin]) {
      origins.insert(origins.end(), {node.left, node.left + 1});
      node.left = static_cast<NodeId>(origins.size() - 2);
    }
    pruned.nodes.push_back(node);
    pruned.row_counts.push_back(tree.row_counts[origin]);
    pruned.weights.push_back(tree.weights[origin]);
    pruned.impurities.push_back(tree.impurities[origin]);
  }
  tree = std::move(pruned);
  return origins;
}

}  // namespace gapforest::train
