#include "split/finder.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "model/sampling.hpp"
#include "split/splitters.hpp"

namespace gapforest::split {

SplitFinder::SplitFinder(const Problem& problem, Tasks& tasks)
    : contest_(problem, make_search(problem), tasks), source_(make_source(contest_, rng_)) {
  // Where a panel cannot hold the codes, cuts are random, and doing without it changes no tree.
  if (problem.draws_by_depth() && Panel::can_hold(problem.table)) {
    panel_.emplace(contest_, source_->random_cuts());
  }
}

std::vector<FeatureId> SplitFinder::features_of(std::uint64_t tree_seed) const {
  const Problem& problem = contest_.problem();
  const std::size_t n_features = problem.n_features();
  const std::size_t count = std::min(n_features, problem.options.max_features_per_tree);
  return model::draw_subspace(tree_seed, n_features, count);
}

std::shared_ptr<const TreeOrders> SplitFinder::order_levels(std::uint64_t tree_seed,
                                                            const Responses& root) {
  contest_.start_node(root, {});
  return std::make_shared<const TreeOrders>(contest_, features_of(tree_seed));
}

void SplitFinder::start_subtree(std::uint64_t tree_seed, std::uint64_t seed,
                                const TreeOrders* orders) {
  std::vector<FeatureId> features = features_of(tree_seed);
  contest_.start_subtree(orders);
  source_->start_subtree(features);
  draw_.start_subtree(std::move(features));
  rng_ = Rng(seed, Stream::splits);
  largest_node_ = 0;
}

void SplitFinder::start_depth(std::uint64_t draw_seed, std::size_t n_rows) {
  Rng rng(draw_seed, Stream::splits);
  shared_draw_ = draw_.start_node(0, contest_.problem().options.max_features, rng);
  if (panel_) panel_->start_depth(shared_draw_, n_rows);
}

std::optional<Partition> SplitFinder::find(const Responses& node, const ChildLimits& limits,
                                           std::size_t n_constant, SplitRule& rule) {
  contest_.start_node(node, limits);
  source_->start_node();
  offers_derived_ = is_worth_derived_columns(node);
  bool has_usable = try_first_features(n_constant);
  // As in scikit-learn, the draw goes on past max_features until it finds a usable feature.
  while (!has_usable) {
    const Span<const FeatureId> another = draw_.another(rng_);
    if (another.size == 0) break;
    has_usable = try_features(another);
  }
  if (!contest_.leader().cut.exists()) return std::nullopt;

  source_->finish_node();
  Leader& winner = contest_.finish();
  rule.kind = winner.candidate.kind;
  rule.feature = winner.candidate.feature;
  rule.threshold = kNaN;
  rule.midway_between.reset();
  source_->write_rule(winner, rule);
  return Partition{winner.column.codes, winner.cut.code};
}

// Among few rows, each further column is mostly one more chance for a useless feature to win.
bool SplitFinder::is_worth_derived_columns(const Responses& node) {
  constexpr double kEnoughRows = 16;
  // In a small table, this share of the tree's rows is enough.
  constexpr double kEnoughShare = 0.25;
  const Problem& problem = contest_.problem();
  if (problem.options.derived_from.empty()) return false;
  const double size = problem.format.weights_are_repeats ? node.weight : node.rows->count;
  // Growth by depth starts a subtree at each depth, and is never chosen for a small table.
  if (problem.draws_by_depth()) return size >= kEnoughRows;
  largest_node_ = std::max(largest_node_, size);
  return size >= std::min(kEnoughRows, kEnoughShare * largest_node_);
}

// Tries the node's max_features features. Like the next, returns whether any of them is usable.
bool SplitFinder::try_first_features(std::size_t n_constant) {
  const Problem& problem = contest_.problem();
  if (!problem.draws_by_depth()) {
    return try_features(draw_.start_node(n_constant, problem.options.max_features, rng_));
  }
  draw_.rewind(shared_draw_);
  if (!panel_) return try_features(shared_draw_);
  return panel_->settle() || try_features(panel_->shortlist());
}

bool SplitFinder::try_features(Span<const FeatureId> features) {
  derived_.clear();
  if (offers_derived_) contest_.problem().append_derived(features, derived_);
  const bool has_usable = try_columns(features, [&](const FeatureId* batch, ColumnSet constant) {
    // Only a depth-first walk can use what a node's ancestors found.
    if (!contest_.problem().draws_by_depth()) draw_.mark_constant(batch, constant);
  });
  // Derived columns come last, so they lose ties. They vary only where their feature does.
  if (has_usable && !derived_.empty()) {
    try_columns({derived_.data(), derived_.size()},
                [](const FeatureId* /*batch*/, ColumnSet /*constant*/) {});
  }
  return has_usable;
}

// Calls on_constant(batch, set) with each batch's columns, and those that are constant in the node.
template <class OnConstant>
bool SplitFinder::try_columns(Span<const FeatureId> columns, OnConstant on_constant) {
  const ColumnReader& reader = contest_.reader();
  const std::size_t batch_size = reader.batch_size();
  const auto batch_from = [&](std::size_t first) {
    return Span<const FeatureId>{columns.data + first, std::min(batch_size, columns.size - first)};
  };
  reader.prefetch(batch_from(0));
  bool has_usable = false;
  for (std::size_t first = 0; first < columns.size; first += batch_size) {
    const Span<const FeatureId> some = batch_from(first);
    Batch& batch = contest_.read(some);
    if (first + batch_size < columns.size) reader.prefetch(batch_from(first + batch_size));
    const BatchReport report = source_->enter(batch);
    has_usable |= report.has_usable;
    on_constant(some.data, report.constant);
  }
  return has_usable;
}

}  // namespace gapforest::split
