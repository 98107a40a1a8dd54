#include "model/tree.hpp"

#include <functional>

namespace gapforest::model {
namespace {

bool is_index(double value, std::size_t count) {
  return value >= 0 && value < static_cast<double>(count) &&
         value == static_cast<double>(static_cast<std::int64_t>(value));
}

// The offsets must cut this many items into consecutive lists.
void validate_offsets(const std::vector<std::uint64_t>& offsets, std::size_t n_items) {
  require(!offsets.empty() && offsets.front() == 0 && offsets.back() == n_items &&
              std::is_sorted(offsets.begin(), offsets.end()),
          "A tree's offsets do not match its lists.");
}

// Each list must rise strictly.
template <class T>
void validate_lists(const std::vector<std::uint64_t>& offsets, const std::vector<T>& items) {
  validate_offsets(offsets, items.size());
  for (std::size_t list = 0; list + 1 < offsets.size(); ++list) {
    const T* last = items.data() + offsets[list + 1];
    require(std::adjacent_find(items.data() + offsets[list], last, std::greater_equal<>()) == last,
            "A tree has a list out of order.");
  }
}

void validate_orders(const Tree& tree) {
  validate_offsets(tree.order_offsets, tree.ranks.size());
  require(tree.order_offsets.size() - 1 <= kMaxOrders, "A tree has too many orders of levels.");
  for (std::size_t number = 0; number + 1 < tree.order_offsets.size(); ++number) {
    const Span<const Rank> ranks = tree.order(number);
    const auto is_in_range = [&](Rank rank) { return rank <= ranks.size; };
    require(ranks.size <= kMaxLevels && std::all_of(ranks.begin(), ranks.end(), is_in_range),
            "An order has a level or a rank out of range.");
  }
}

bool is_valid_content(const Tree& tree, const Node& node, std::size_t n_features,
                      const Outputs& outputs) {
  const bool is_scalar = !outputs.is_classification && outputs.n_slots() == 1;
  const bool is_split = !node.is_leaf();
  const bool is_leaf = node.is_leaf() && node.feature == 0;
  switch (node.kind()) {
    case NodeKind::threshold:
      return is_split && node.feature < n_features && !std::isnan(node.value);
    case NodeKind::subset:
      return is_split && node.feature < n_features &&
             is_index(node.value, tree.level_offsets.size() - 1);
    case NodeKind::rank:
      return is_split && node.feature < n_features &&
             is_index(node.value, (tree.order_offsets.size() - 1) * Node::kRankCuts) &&
             node.rank_cut() < kMaxLevels;
    case NodeKind::oblique:
      return is_split && node.feature < tree.projections.size() && !std::isnan(node.value);
    case NodeKind::scalar_leaf:
      return is_leaf && is_scalar && std::isfinite(node.value);
    case NodeKind::pure_leaf:
      return is_leaf && outputs.is_classification && is_index(node.value, outputs.n_slots());
    case NodeKind::vector_leaf:
      return is_leaf && !is_scalar && is_index(node.value, tree.vector_offsets.size() - 1);
  }
  return false;
}

// Every node but the root has exactly one parent, which comes before it: every walk ends.
void validate_links(const std::vector<Node>& nodes) {
  std::vector<std::uint8_t> has_parent(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    require(id == 0 || has_parent[id] != 0, "A tree has a node without a parent.");
    if (nodes[id].is_leaf()) continue;
    const std::size_t left = nodes[id].left;
    require(left > id && left + 1 < nodes.size() && has_parent[left] + has_parent[left + 1] == 0,
            "A tree has a child index out of range.");
    has_parent[left] = 1;
    has_parent[left + 1] = 1;
  }
}

}  // namespace

void validate(const Tree& tree, std::size_t n_features, const Outputs& outputs) {
  const std::size_t n_nodes = tree.nodes.size();
  require(n_nodes > 0 && n_nodes < 2 * kMaxRows && tree.row_counts.size() == n_nodes &&
              tree.weights.size() == n_nodes && tree.impurities.size() == n_nodes &&
              tree.vector_values.size() == tree.vector_slots.size(),
          "A tree's arrays differ in length.");
  validate_links(tree.nodes);
  validate_lists(tree.vector_offsets, tree.vector_slots);
  validate_lists(tree.level_offsets, tree.levels);
  require(std::all_of(tree.levels.begin(), tree.levels.end(),
                      [](Level level) { return level < kMaxLevels; }),
          "A level set has a level out of range.");
  validate_orders(tree);
  for (const Slot slot : tree.vector_slots) {
    require(is_index(slot, outputs.n_slots()), "A leaf names a class or target out of range.");
  }
  for (const Projection& projection : tree.projections) {
    for (const FeatureId feature : projection.features) {
      require(is_index(feature, n_features), "A projection names a feature out of range.");
    }
  }
  for (const Node& node : tree.nodes) {
    require(is_valid_content(tree, node, n_features, outputs),
            "A node has a kind, feature or value out of range.");
  }
}

std::vector<NodeId> node_parents(const Tree& tree) {
  std::vector<NodeId> parents(tree.nodes.size());
  for (NodeId id = 0; id < parents.size(); ++id) {
    const Node& node = tree.nodes[id];
    if (!node.is_leaf()) parents[node.left] = parents[node.left + 1] = id;
  }
  return parents;
}

std::vector<std::uint32_t> node_depths(const Tree& tree) {
  std::vector<std::uint32_t> depths(tree.nodes.size());
  for (std::size_t id = 0; id < depths.size(); ++id) {
    const Node& node = tree.nodes[id];
    if (!node.is_leaf()) depths[node.left] = depths[node.left + 1] = depths[id] + 1;
  }
  return depths;
}

std::vector<std::uint32_t> leaf_ranks(const Tree& tree) {
  const std::vector<Node>& nodes = tree.nodes;
  std::vector<std::uint32_t> n_leaves(nodes.size(), 1);
  for (std::size_t id = nodes.size(); id-- > 0;) {
    const NodeId left = nodes[id].left;
    if (!nodes[id].is_leaf()) n_leaves[id] = n_leaves[left] + n_leaves[left + 1];
  }
  std::vector<std::uint32_t> ranks(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    if (nodes[id].is_leaf()) continue;
    const NodeId left = nodes[id].left;
    ranks[left] = ranks[id];
    ranks[left + 1] = ranks[id] + n_leaves[left];
  }
  return ranks;
}

std::vector<double> node_values(const Tree& tree, std::size_t n_slots) {
  std::vector<double> values(tree.nodes.size() * n_slots);
  for (std::size_t id = tree.nodes.size(); id-- > 0;) {
    const Node& node = tree.nodes[id];
    double* own = &values[id * n_slots];
    if (node.is_leaf()) {
      tree.for_each_value(node, [&](Slot slot, double value) { own[slot] = value; });
      continue;
    }
    const double* left = &values[node.left * n_slots];
    const double* right = left + n_slots;
    const double left_weight = tree.weights[node.left];
    const double right_weight = tree.weights[node.left + 1];
    for (std::size_t slot = 0; slot < n_slots; ++slot) {
      own[slot] = ((left_weight * left[slot]) + (right_weight * right[slot])) /
                  (left_weight + right_weight);
    }
  }
  return values;
}

}  // namespace gapforest::model
