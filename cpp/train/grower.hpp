// The one grower. It serves every kind of forest, and never recurses.
#pragma once

#include <vector>

#include "model/forest.hpp"
#include "split/split_finder.hpp"

namespace gapforest {

// One thread's scratch space, reused from tree to tree.
class Grower {
 public:
  Grower(const Problem& problem, Tasks& tasks);

  Tree grow(std::uint64_t seed, const Bag& bag);

  // Calls use(row, leaf) for each row in the bag of `tree`, which was the last to be grown.
  template <class Use>
  void for_each_row(const Tree& tree, Use use) const {
    for (NodeId id = 0; id < tree.nodes.size(); ++id) {
      if (!tree.nodes[id].is_leaf()) continue;
      const NodeRows node = sample_[places_[id].range];
      for (int i = 0; i < node.count; ++i) use(node.rows[i], id);
    }
  }

 private:
  // Where a node lies in the sample, and the bounds that monotonic constraints put on it.
  struct Place {
    Range range;
    double lowest;
    double highest;
    // In a split, that of its rule.
    CodeRange gap{};
    bool has_prediction = false;
  };

  struct OpenNode {
    NodeId id;
    std::size_t depth;
    std::size_t n_constant;
  };

  // A split whose rows have been partitioned, but that is not yet part of the tree.
  struct Proposal {
    OpenNode parent{};
    SplitRule rule;
    Place left{};
    Place right{};
    double improvement = 0;
  };

  void grow_depth_first();
  void grow_best_first();
  bool propose(OpenNode node, Proposal& proposal);
  bool weigh_children(Proposal& proposal);
  NodeId commit(const Proposal& proposal);
  void add_node(const Place& place);
  void finish(NodeId id);
  void write_leaf(NodeId id);
  void clip(const Place& place, std::vector<SlotValue>& values) const;

  const Problem* problem_;
  const GrowOptions* options_;
  Tasks* tasks_;
  bool weighs_children_;
  Sample sample_;
  NodeStatistics statistics_;
  SplitFinder finder_;
  Tree tree_;
  // By node.
  std::vector<Place> places_;
  std::vector<SlotValue> leaf_values_;
};

}  // namespace gapforest
