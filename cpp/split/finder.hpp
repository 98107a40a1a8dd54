// Finds the best split of one node:
//
//   1. FeatureDraw draws max_features features. Each brings the columns derived from it.
//   2. ColumnReader (fetch/) reads their codes for the node's rows, a batch at a time.
//   3. The splitter's CandidateSource (candidates/) turns them into candidates. Every candidate is
//      a column of ordered codes, be it a feature, an order of levels or a sum of features.
//   4. A CutSearch (screen/ or exact/) finds their best cut, and the Contest keeps the leader.
//   5. The source turns the winning cut into a SplitRule.
//
// In a wide table, all nodes at one depth share step 1, and a PanelSearch (panel/) narrows the
// features down before step 2.
#pragma once

#include <memory>
#include <optional>

#include "base/parallel.hpp"
#include "split/candidates/source.hpp"
#include "split/candidates/tree_orders.hpp"
#include "split/contest.hpp"
#include "split/feature_draw.hpp"
#include "split/panel/search.hpp"
#include "split/rule.hpp"

namespace gapforest::split {

// One for each thread.
class SplitFinder {
 public:
  SplitFinder(const Problem& problem, Tasks& tasks);
  // The source points into the finder.
  SplitFinder(const SplitFinder&) = delete;
  SplitFinder& operator=(const SplitFinder&) = delete;
  ~SplitFinder() = default;

  // For a problem that has_tree_orders(): those of the tree with this seed and root.
  std::shared_ptr<const TreeOrders> order_levels(std::uint64_t tree_seed, const Responses& root);

  // Starts on a tree, or on a subtree, whose random choices follow from its own `seed`. `orders`
  // are the tree's, or null.
  void start_subtree(std::uint64_t tree_seed, std::uint64_t seed, const TreeOrders* orders);

  // If the problem draws_by_depth(), this must follow start_subtree. It draws the features of all
  // nodes until the next call from `draw_seed` alone. Those nodes have `n_rows` rows in all.
  void start_depth(std::uint64_t draw_seed, std::size_t n_rows);

  // If `node` has a split, writes it to `rule`. The partition lasts until the next call.
  // `n_constant` is 0 or, in a depth-first walk, what n_constant() was after the node's parent.
  std::optional<Partition> find(const Responses& node, const ChildLimits& limits,
                                std::size_t n_constant, SplitRule& rule);

  // How many features are known to be constant in the last node.
  [[nodiscard]] std::size_t n_constant() const { return draw_.n_constant(); }

 private:
  [[nodiscard]] std::vector<FeatureId> features_of(std::uint64_t tree_seed) const;
  bool is_worth_derived_columns(const Responses& node);
  bool try_first_features(std::size_t n_constant);
  bool try_features(Span<const FeatureId> features);
  template <class OnConstant>
  bool try_columns(Span<const FeatureId> columns, OnConstant on_constant);

  Contest contest_;
  Rng rng_{0, Stream::splits};
  FeatureDraw draw_;
  // The columns derived from the features that are being tried.
  std::vector<FeatureId> derived_;
  bool offers_derived_ = false;
  // The rows of the subtree's root, which is searched first.
  double largest_node_ = 0;
  std::unique_ptr<CandidateSource> source_;
  // Only if features are drawn by depth: the current draw, and its search.
  Span<const FeatureId> shared_draw_;
  std::optional<PanelSearch> panel_;
};

}  // namespace gapforest::split
