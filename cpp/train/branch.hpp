// A tree while it grows, or a part of one that a thread grows apart.
#pragma once

#include <cstdint>
#include <vector>

#include "model/tree.hpp"
#include "split/sample.hpp"

namespace gapforest::train {

// What monotonic constraints allow a node to predict.
struct Bounds {
  double lowest = -kInfinity;
  double highest = kInfinity;
};

// A node whose subtree is still to grow, and depends on nothing but this and its rows.
struct Shoot {
  NodeId id;
  std::size_t depth;
  std::uint64_t seed;
  // That of the whole tree; unknown at the root.
  double root_weight;
};

struct Branch {
  model::Tree tree;
  // By node: where it lies in the sample; and, only under monotonic constraints, its bounds.
  std::vector<split::Range> ranges;
  std::vector<Bounds> bounds;
  std::vector<Shoot> shoots;

  // Starts anew with one node, and keeps the memory of the arrays.
  void plant(std::uint64_t tree_seed, split::Range root, bool has_bounds);
  // The same, with node `id` of `parent` as the root.
  void plant_cutting(const Branch& parent, NodeId id);

  void reserve(std::size_t n_nodes);

  // Until it is written, the node is a leaf of no kind of leaf. Each part is filled where it lies,
  // since copying what has just been put together stalls the processor.
  void add_node(int begin, int count) {
    split::Range& range = ranges.emplace_back();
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

  [[nodiscard]] Bounds bounds_of(NodeId id) const { return bounds.empty() ? Bounds{} : bounds[id]; }

  // Puts `part` in the place of node `id`, just as if it had grown there.
  void graft(NodeId id, const Branch& part);
};

}  // namespace gapforest::train
