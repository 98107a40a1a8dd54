// The one grower, for every kind of forest. At each node it has the Task measure the rows, has the
// SplitFinder search them, and partitions the sample. It goes depth first, with a stack of its own;
// depth by depth, if the nodes of a depth share their draw; or best first under max_leaf_nodes.
#pragma once

#include <memory>
#include <vector>

#include "split/finder.hpp"
#include "train/training_set.hpp"
#include "train/tree_builder.hpp"

namespace gapforest::train {

// One for each thread, reused from tree to tree.
class Grower {
 public:
  Grower(const TrainingSet& set, Tasks& tasks);

  // Grows one subtree. Where a split has many rows on both sides, it leaves both children pending
  // in `builder`. It does so whatever the number of threads, which therefore cannot change a tree.
  void grow_subtree(Sample& sample, TreeBuilder& builder, SubtreeTask subtree);

  // Grows all that is pending, until nothing is.
  void grow_pending(GrowingTree& growing);

  // If features are drawn by depth, grows just the one depth that is pending.
  void grow_next_depth(GrowingTree& growing);

  // Prunes a tree that is fully grown, and writes the leaves that are still unwritten.
  void finish(GrowingTree& growing);

 private:
  // A node that is yet to be split or made a leaf.
  struct OpenNode {
    NodeId id;
    std::size_t depth;
    // See SplitFinder::find.
    std::size_t n_constant;
  };

  // A split whose rows have been partitioned, but that is not yet part of the tree.
  struct Proposal {
    OpenNode parent{};
    split::SplitRule rule;
    int n_left = 0;
    // These three are set only if children are measured.
    task::Bounds left;
    task::Bounds right;
    // The decrease in impurity, weighted by the node's share of the root's weight.
    double improvement = 0;
  };

  void grow_depth_first(const SubtreeTask& subtree);
  void grow_depth(const SubtreeTask& task);
  void grow_best_first();
  bool propose(Proposal& proposal);
  bool measure_children(const task::NodeSummary& parent, Proposal& proposal);
  NodeId commit(const Proposal& proposal);
  void resolve_thresholds();
  task::NodeSummary measure(Range range);

  split::SplitFinder finder_;
  std::unique_ptr<task::Task> task_;
  const TrainingSet* set_;
  const GrowOptions* options_;
  Tasks* tasks_;
  // Whether a split's children must be measured before it can be accepted.
  bool measures_children_;

  // The subtree that is being grown.
  Sample* sample_ = nullptr;
  TreeBuilder* builder_ = nullptr;
  double root_weight_ = 0;
  // The node that was measured last.
  task::NodeRows rows_{};
  Buffer<double> partition_scratch_;

  // Splits whose thresholds are yet to be computed, and for each the two cells that it lies
  // between.
  std::vector<NodeId> unresolved_;
  std::vector<data::TableCell> adjacent_cells_;
  std::vector<double> adjacent_values_;
};

}  // namespace gapforest::train
