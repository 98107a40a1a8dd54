// The one grower. It serves every kind of forest, and never recurses.
#pragma once

#include <vector>

#include "split/split_finder.hpp"
#include "train/branch.hpp"

namespace gapforest::train {

// One thread's scratch space, reused from tree to tree.
class Grower {
 public:
  Grower(const split::Problem& problem, Tasks& tasks);

  // Grows the subtree of a node of `branch`. Large parts of it are left as further shoots, whatever
  // the number of threads, so that threads can share a tree without changing it.
  void grow(split::Sample& sample, Branch& branch, Shoot shoot);

  // Prunes a whole tree without shoots, and fills in the predictions that are still missing.
  void finish(split::Sample& sample, Branch& branch);

 private:
  struct OpenNode {
    NodeId id;
    std::size_t depth;
    std::size_t n_constant;
  };

  // A split whose rows have been partitioned, but that is not yet part of the tree.
  struct Proposal {
    OpenNode parent{};
    split::SplitRule rule;
    int n_left = 0;
    Bounds left;
    Bounds right;
    double improvement = 0;
  };

  void grow_depth_first(const Shoot& shoot);
  void grow_best_first();
  bool propose(Proposal& proposal);
  bool weigh_children(Proposal& proposal);
  NodeId commit(const Proposal& proposal);
  void look_up_thresholds();
  void write_leaf(NodeId id);
  void clip(Bounds bounds, std::vector<split::SlotValue>& values) const;

  const split::Problem* problem_;
  const split::GrowOptions* options_;
  Tasks* tasks_;
  bool weighs_children_;
  split::NodeStatistics statistics_;
  split::SplitFinder finder_;
  split::Sample* sample_ = nullptr;
  Branch* branch_ = nullptr;
  double root_weight_ = 0;
  // Splits whose thresholds are still to be looked up, and the two cells of each one's gap.
  std::vector<NodeId> open_thresholds_;
  std::vector<data::TableCell> gap_cells_;
  std::vector<double> gap_values_;
  std::vector<split::SlotValue> leaf_values_;
};

}  // namespace gapforest::train
