// The candidates of categorical features, for every splitter. The levels are put in order, and each
// row's code becomes the rank of its level, so that a cut of the ranks is a subset of the levels.
// Two orders compete:
//
//   the tree's  (tree_orders.hpp) knows every level of the bag, and costs a node next to nothing.
//   the node's  (level_order.hpp) sees effects that depend on the splits above, if it has the rows.
#pragma once

#include "base/random.hpp"
#include "split/candidates/level_order.hpp"
#include "split/candidates/tree_orders.hpp"
#include "split/contest.hpp"
#include "split/rule.hpp"

namespace gapforest::split {

class LevelCandidates {
 public:
  LevelCandidates(CandidateQueue& queue, Rng& rng)
      : queue_(&queue), rng_(&rng), order_(queue.contest().problem()) {}

  void start_node() { n_reordered_ = 0; }

  // `column` is dense, and not constant. Returns whether its levels are credible. This may change
  // the codes, and leave candidates in the queue. They are all of the kind `subset`.
  bool enter(FeatureId feature, const NodeColumn& column);

  // Whether the node has too few rows to improve on the tree's orders.
  [[nodiscard]] bool is_small_node() const;
  // For a small node, in place of `enter`. Of these varying categorical columns, recodes and
  // returns those that can then enter the contest as they are, like numbers.
  ColumnSet recode_as_numbers(Batch& batch, ColumnSet columns) const;

  // For a winner whose feature is categorical. Makes `rule` a subset or a rank split.
  void write_rule(const Leader& winner, SplitRule& rule) const;

 private:
  // As Candidate::variant, whose default is the first.
  enum Variant : std::uint8_t { kTreeOrder, kNodeOrder };

  [[nodiscard]] bool has_rows(double count) const;
  [[nodiscard]] bool is_beaten(const GainDiscount& discount) const;
  void push_node_order(FeatureId feature, double discount);
  void push(FeatureId feature, Variant variant, const NodeColumn& ranks, double discount);

  [[nodiscard]] Code middle_cut(const Leader& winner) const;
  [[nodiscard]] bool choose_missing_side(const Leader& winner) const;
  void write_subset(const Leader& winner, const std::vector<double>& levels, Code cut,
                    SplitRule& rule) const;

  CandidateQueue* queue_;
  Rng* rng_;
  LevelOrder order_;
  // How many features this node has ordered anew.
  int n_reordered_ = 0;
};

}  // namespace gapforest::split
