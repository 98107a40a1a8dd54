#include "train/tree_builder.hpp"

#include "base/random.hpp"

namespace gapforest::train {
namespace {

template <class T>
void append(std::vector<T>& whole, const std::vector<T>& part) {
  whole.insert(whole.end(), part.begin(), part.end());
}

// For an array by node: the root of `part` replaces node `id`, and its other nodes are appended.
template <class T>
void splice_array(std::vector<T>& whole, NodeId id, const std::vector<T>& part) {
  whole[id] = part[0];
  whole.insert(whole.end(), part.begin() + 1, part.end());
}

void append_offsets(std::vector<std::uint64_t>& whole, const std::vector<std::uint64_t>& part) {
  const std::uint64_t start = whole.back();
  for (std::size_t i = 1; i < part.size(); ++i) whole.push_back(start + part[i]);
}

}  // namespace

void TreeBuilder::reset(std::uint64_t tree_seed, Range root) {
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
  tree.order_offsets.resize(1);
  tree.ranks.clear();
  tree.projections.clear();
  ranges.clear();
  bounds.clear();
  pending.clear();
  without_missing.clear();
  orders.reset();
  add_node(root.begin, root.count);
}

void TreeBuilder::start_tree(std::uint64_t tree_seed, Range root, bool has_bounds) {
  reset(tree_seed, root);
  if (has_bounds) bounds.emplace_back();
  pending.push_back({0, 0, tree_seed, kNaN});
}

void TreeBuilder::start_subtree(const TreeBuilder& whole, NodeId id, Range root) {
  reset(whole.tree.seed, root);
  orders = whole.orders;
  if (!whole.bounds.empty()) bounds.push_back(whole.bounds[id]);
}

void TreeBuilder::reserve(std::size_t n_nodes) {
  tree.nodes.reserve(n_nodes);
  tree.row_counts.reserve(n_nodes);
  tree.weights.reserve(n_nodes);
  tree.impurities.reserve(n_nodes);
  ranges.reserve(n_nodes);
}

void TreeBuilder::splice(NodeId id, const TreeBuilder& part) {
  const auto node_shift = static_cast<NodeId>(tree.nodes.size() - 1);
  const int row_shift = ranges[id].begin - part.ranges[0].begin;
  // A node refers to its children, and to its level set, projection or leaf vector, by number.
  const auto renumbered = [&](model::Node node) {
    if (!node.is_leaf()) node.left += node_shift;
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
      case model::NodeKind::rank:
      case model::NodeKind::scalar_leaf:
      case model::NodeKind::pure_leaf:
        break;
    }
    return node;
  };
  if (id == 0) orders = part.orders;
  tree.nodes[id] = renumbered(part.tree.nodes[0]);
  for (std::size_t i = 1; i < part.tree.nodes.size(); ++i) {
    tree.nodes.push_back(renumbered(part.tree.nodes[i]));
    ranges.push_back({part.ranges[i].begin + row_shift, part.ranges[i].count});
  }
  if (!bounds.empty()) splice_array(bounds, id, part.bounds);
  splice_array(tree.row_counts, id, part.tree.row_counts);
  splice_array(tree.weights, id, part.tree.weights);
  splice_array(tree.impurities, id, part.tree.impurities);
  append_offsets(tree.vector_offsets, part.tree.vector_offsets);
  append(tree.vector_slots, part.tree.vector_slots);
  append(tree.vector_values, part.tree.vector_values);
  append_offsets(tree.level_offsets, part.tree.level_offsets);
  append(tree.levels, part.tree.levels);
  for (const model::Projection& projection : part.tree.projections) tree.add_projection(projection);
  for (SubtreeTask subtree : part.pending) {
    subtree.id += node_shift;
    pending.push_back(subtree);
  }
  for (const NodeId split : part.without_missing) {
    without_missing.push_back(split == 0 ? id : split + node_shift);
  }
}

void TreeBuilder::draw_missing_sides() {
  // The key of a stream that base/random.hpp does not use.
  constexpr std::uint64_t kMissingSides = 1U << 16U;
  const std::uint64_t seed = derive_seed(tree.seed, kMissingSides);
  for (const NodeId id : without_missing) {
    model::Node& node = tree.nodes[id];
    const double drawn = Rng(seed + id, Stream::splits).uniform() * tree.weights[id];
    node.missing_goes_right = drawn >= tree.weights[node.left] ? 1U : 0U;
  }
  without_missing.clear();
}

}  // namespace gapforest::train
