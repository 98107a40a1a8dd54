// A tree while it grows, or a subtree that a thread grows apart from the rest.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "model/tree.hpp"
#include "split/candidates/tree_orders.hpp"
#include "task/task.hpp"
#include "train/sample.hpp"

namespace gapforest::train {

// A node whose subtree is still to grow. The subtree depends on nothing but this and the node's
// rows, so any thread may grow it, at any time. If features are drawn by depth, the task is instead
// to split the tree's deepest nodes: those from `id` on.
struct SubtreeTask {
  NodeId id;
  std::size_t depth;
  std::uint64_t seed;
  // The weight of the whole tree's root. NaN in the task of the root itself.
  double root_weight;
};

struct TreeBuilder {
  model::Tree tree;
  // By node: where its rows lie in the sample; and, only under monotonic constraints, its bounds.
  std::vector<Range> ranges;
  std::vector<task::Bounds> bounds;
  std::vector<SubtreeTask> pending;
  // The splits that saw no NaN, and whose side for it is still to be drawn.
  std::vector<NodeId> without_missing;
  // Made at the root, for all subtrees. Null if the tree has none.
  std::shared_ptr<const split::TreeOrders> orders;

  // Only if features are drawn by depth: the seed of the root's draw. Each depth adds one.
  std::uint64_t first_draw = 0;

  // Starts a new tree of one node, whose task is pending. Keeps the memory of the arrays.
  void start_tree(std::uint64_t tree_seed, Range root, bool has_bounds);
  // Starts a tree whose root stands for node `id` of `whole`, with its rows at `root`.
  void start_subtree(const TreeBuilder& whole, NodeId id, Range root);

  void reserve(std::size_t n_nodes);

  // Appends a placeholder (left == 0, kind == threshold); see is_unwritten(). Fields are written in
  // place, because copying a struct that was just assembled stalls on store forwarding.
  void add_node(int begin, int count) {
    Range& range = ranges.emplace_back();
    range.begin = begin;
    range.count = count;
    tree.nodes.emplace_back();
    tree.row_counts.push_back(count);
    tree.weights.emplace_back();
    tree.impurities.emplace_back();
  }

  [[nodiscard]] bool is_unwritten(NodeId id) const {
    return tree.nodes[id].is_leaf() && tree.nodes[id].kind() == model::NodeKind::threshold;
  }

  [[nodiscard]] task::Bounds bounds_of(NodeId id) const {
    return bounds.empty() ? task::Bounds{} : bounds[id];
  }

  // Puts `part` in the place of node `id`, just as if it had grown there.
  void splice(NodeId id, const TreeBuilder& part);

  // Once all nodes are weighed: each split that saw no NaN sends it to a random child, in
  // proportion to their weights. The forest then averages over the values that it could have had.
  void draw_missing_sides();

 private:
  void reset(std::uint64_t tree_seed, Range root);
};

// One tree in the making, with its rows.
struct GrowingTree {
  Sample sample;
  TreeBuilder builder;
};

}  // namespace gapforest::train
