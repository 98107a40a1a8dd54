// A tree while it grows, or a part of one that a thread grows apart.
#pragma once

#include <cstdint>
#include <vector>

#include "model/tree.hpp"
#include "split/split_finder.hpp"

namespace gapforest {

// Where a node lies in the sample, and the bounds that monotonic constraints put on it.
struct Place {
  Range range;
  double lowest = -kInfinity;
  double highest = kInfinity;
  bool has_prediction = false;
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
  Tree tree;
  // By node.
  std::vector<Place> places;
  std::vector<Shoot> shoots;

  // Starts anew with one node, and keeps the memory of the arrays.
  void plant(std::uint64_t tree_seed, const Place& root);

  void add_node(const Place& place) {
    places.push_back(place);
    tree.nodes.push_back(Node::make(NodeKind::scalar_leaf, 0));
    tree.row_counts.push_back(place.range.count);
    tree.weights.push_back(0);
    tree.impurities.push_back(0);
  }

  // Puts `part` in the place of node `id`, just as if it had grown there.
  void graft(NodeId id, const Branch& part);
};

}  // namespace gapforest
