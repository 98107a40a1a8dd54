#include "train/branch.hpp"

namespace gapforest::train {
namespace {

template <class T>
void append(std::vector<T>& whole, const std::vector<T>& part) {
  whole.insert(whole.end(), part.begin(), part.end());
}

template <class T>
void graft_by_node(std::vector<T>& whole, NodeId id, const std::vector<T>& part) {
  whole[id] = part[0];
  whole.insert(whole.end(), part.begin() + 1, part.end());
}

void append_offsets(std::vector<std::uint64_t>& whole, const std::vector<std::uint64_t>& part) {
  const std::uint64_t start = whole.back();
  for (std::size_t i = 1; i < part.size(); ++i) whole.push_back(start + part[i]);
}

}  // namespace

void Branch::plant(std::uint64_t tree_seed, split::Range root, bool has_bounds) {
  tree.seed = tree_seed;
  tree.nodes.clear();
  tree.row_counts.clear();
  tree.weights.clear();
  tree.impurities.clear();
  tree.vector_offsets.resize(1);
  tree.vector_slots.clear();
  tree.vector_values.clear();
  tree.level_offsets.resize(1);
  tree.levels.clear();
  tree.projections.clear();
  ranges.clear();
  bounds.assign(has_bounds ? 1 : 0, {});
  shoots.clear();
  add_node(root.begin, root.count);
}

void Branch::plant_cutting(const Branch& parent, NodeId id) {
  plant(parent.tree.seed, parent.ranges[id], false);
  if (!parent.bounds.empty()) bounds.push_back(parent.bounds[id]);
}

void Branch::reserve(std::size_t n_nodes) {
  tree.nodes.reserve(n_nodes);
  tree.row_counts.reserve(n_nodes);
  tree.weights.reserve(n_nodes);
  tree.impurities.reserve(n_nodes);
  ranges.reserve(n_nodes);
}

void Branch::graft(NodeId id, const Branch& part) {
  const auto shift = static_cast<NodeId>(tree.nodes.size() - 1);
  const auto renumbered = [&](model::Node node) {
    if (!node.is_leaf()) node.left += shift;
    switch (node.kind()) {
      case model::NodeKind::subset:
        node.value += static_cast<double>(tree.level_offsets.size() - 1);
        break;
      case model::NodeKind::oblique:
        node.feature += tree.projections.size();
        break;
      case model::NodeKind::vector_leaf:
        node.value += static_cast<double>(tree.vector_offsets.size() - 1);
        break;
      case model::NodeKind::threshold:
      case model::NodeKind::scalar_leaf:
      case model::NodeKind::pure_leaf:
        break;
    }
    return node;
  };
  tree.nodes[id] = renumbered(part.tree.nodes[0]);
  for (std::size_t i = 1; i < part.tree.nodes.size(); ++i) {
    tree.nodes.push_back(renumbered(part.tree.nodes[i]));
  }
  graft_by_node(ranges, id, part.ranges);
  if (!bounds.empty()) graft_by_node(bounds, id, part.bounds);
  graft_by_node(tree.row_counts, id, part.tree.row_counts);
  graft_by_node(tree.weights, id, part.tree.weights);
  graft_by_node(tree.impurities, id, part.tree.impurities);
  append_offsets(tree.vector_offsets, part.tree.vector_offsets);
  append(tree.vector_slots, part.tree.vector_slots);
  append(tree.vector_values, part.tree.vector_values);
  append_offsets(tree.level_offsets, part.tree.level_offsets);
  append(tree.levels, part.tree.levels);
  for (const model::Projection& projection : part.tree.projections) tree.add_projection(projection);
  for (Shoot shoot : part.shoots) {
    shoot.id += shift;
    shoots.push_back(shoot);
  }
}

}  // namespace gapforest::train
