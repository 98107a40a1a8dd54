#include "split/candidates/levels.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace gapforest::split {
namespace {

// A node orders the levels for itself if it has this many rows. Below that, its own order adds
// nothing to the tree's; and below the second, it cannot tell the levels from noise at all.
constexpr double kRowsBesideTreeOrder = 32;
constexpr double kRowsWithoutTreeOrder = 12;

// A node's own order takes several times as long as the tree's, and seldom does better. So of the
// features that have the tree's, only the first so many of a node's random draw get both.
constexpr int kMaxReordered = 8;

// Up to this many levels, listing those of one side is no larger than a rank split and its order.
constexpr std::size_t kMaxListedLevels = 16;

// Replaces each code by its rank in `order`, and returns their range.
data::CodeRange recode(const Kernels& kernels, const TreeOrder& order, Code* codes, int count) {
  const Code* rank_of = order.rank_of.data();
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) codes[i] = rank_of[codes[i]];
  return kernels.range_of(codes, count);
}

}  // namespace

bool LevelCandidates::enter(FeatureId feature, const NodeColumn& column) {
  const Contest& contest = queue_->contest();
  const TreeOrders* orders = contest.tree_orders();
  const TreeOrder* tree_order = orders == nullptr ? nullptr : orders->of(feature);
  if (tree_order == nullptr) {
    const bool is_last_resort = orders != nullptr && !has_rows(kRowsWithoutTreeOrder);
    if (is_last_resort && is_beaten(GainDiscount::last_resort(2))) return false;
    GainDiscount discount = order_.fit_node(contest.node(), column.codes, column.range.high, *rng_);
    if (is_last_resort) discount = GainDiscount::last_resort(order_.n_levels());
    if (!is_beaten(discount)) push_node_order(feature, discount.factor);
    return discount.is_credible;
  }

  NodeColumn ranks = column;
  ranks.range = recode(contest.kernels(), *tree_order, ranks.codes, ranks.count);
  const bool has_one_cut = ranks.range.high - ranks.range.low == 1;
  if (!has_one_cut && n_reordered_ < kMaxReordered && !is_small_node()) {
    ++n_reordered_;
    const GainDiscount discount =
        order_.fit_node(contest.node(), ranks.codes, ranks.range.high, *rng_);
    const double factor = discount.factor * tree_order->discounts.of_nodes;
    if (discount.is_credible) push_node_order(feature, factor);
    // The node's order gains at least as much as the tree's, so only a discount can make it lose.
    if (discount.is_credible && factor >= tree_order->discounts.own) return true;
  }
  push(feature, kTreeOrder, ranks, tree_order->discounts.own);
  return true;
}

bool LevelCandidates::is_small_node() const { return !has_rows(kRowsBesideTreeOrder); }

ColumnSet LevelCandidates::recode_as_numbers(Batch& batch, ColumnSet columns) const {
  const TreeOrders* orders = queue_->contest().tree_orders();
  ColumnSet recoded = 0;
  if (orders == nullptr) return recoded;
  for_each_column(columns, [&](int j) {
    const TreeOrder* order = orders->of(batch.features[j]);
    if (order == nullptr || order->discounts.own < 1) return;
    const data::CodeRange range =
        recode(queue_->contest().kernels(), *order, batch.codes[j], batch.n_rows);
    batch.lows[j] = range.low;
    batch.highs[j] = range.high;
    recoded |= only(j);
  });
  return recoded;
}

bool LevelCandidates::has_rows(double count) const {
  const Contest& contest = queue_->contest();
  const bool are_repeats = contest.problem().format.weights_are_repeats;
  return (are_repeats ? contest.node().weight : contest.rows().count) >= count;
}

// A last resort is not even searched if a feature with a better claim has gained anything.
bool LevelCandidates::is_beaten(const GainDiscount& discount) const {
  if (discount.is_credible) return false;
  queue_->flush();
  const Leader& leader = queue_->contest().leader();
  return leader.score > 0 && leader.discount > discount.factor;
}

void LevelCandidates::push_node_order(FeatureId feature, double discount) {
  if (discount < 1) queue_->flush();
  NodeColumn ranks = queue_->new_column();
  order_.write_ranks(ranks.codes);
  ranks.range = {0, order_.n_levels() - 1};
  push(feature, kNodeOrder, ranks, discount);
}

void LevelCandidates::push(FeatureId feature, Variant variant, const NodeColumn& ranks,
                           double discount) {
  const auto [low, high] = ranks.range;
  const bool is_random = queue_->contest().problem().options.has_random_cuts();
  const Code cut = is_random ? low + static_cast<Code>(rng_->below(high - low)) : 0;
  // A discount applies to a whole batch, so a candidate that has one is searched alone.
  if (discount < 1) queue_->flush();
  queue_->push({model::NodeKind::subset, feature, data::kNoCode, variant}, ranks, cut);
  if (discount < 1) queue_->flush(discount);
}

void LevelCandidates::write_rule(const Leader& winner, SplitRule& rule) const {
  const Contest& contest = queue_->contest();
  rule.kind = model::NodeKind::subset;
  if (winner.candidate.variant == kNodeOrder) {
    const std::vector<double> levels =
        levels_by_rank(contest.problem().table, rule.feature, contest.rows(), winner.column.codes,
                       winner.column.range.high + 1);
    write_subset(winner, levels, winner.cut.code, rule);
    return;
  }
  const TreeOrder& order = *contest.tree_orders()->of(rule.feature);
  const Code cut = middle_cut(winner);
  if (order.levels.size() <= kMaxListedLevels) {
    write_subset(winner, order.levels, cut, rule);
    return;
  }
  rule.kind = model::NodeKind::rank;
  // A tree's ranks start at 1, and NaN has none.
  const bool missing_goes_left = order.missing <= cut;
  rule.threshold = model::Node::rank_value(0, missing_goes_left ? cut : cut + 1);
  rule.missing_side = missing_goes_left ? MissingSide::left : MissingSide::right;
  if (order.missing == data::kNoCode) rule.missing_side = MissingSide::unseen;
}

// The ranks that the node lacks are shared out as numbers would be. A random cut does so already.
Code LevelCandidates::middle_cut(const Leader& winner) const {
  const Contest& contest = queue_->contest();
  if (contest.problem().options.has_random_cuts()) return winner.cut.code;
  const NodeColumn& ranks = winner.column;
  const Neighbours beside = contest.kernels().neighbours(ranks.codes, ranks.count, winner.cut.code);
  return (ranks.codes[beside.left] + ranks.codes[beside.right]) / 2;
}

// For a split that saw no NaN: whether they go right. See SplitOptions::unseen_levels_are_rare.
bool LevelCandidates::choose_missing_side(const Leader& winner) const {
  const Contest& contest = queue_->contest();
  const NodeRows& rows = contest.rows();
  const Code* ranks = winner.column.codes;
  const auto goes_right = [cut = winner.cut.code](Code rank) { return rank > cut; };
  if (contest.problem().options.unseen_levels_are_rare) {
    return 2 * std::count_if(ranks, ranks + rows.count, goes_right) < rows.count;
  }
  double right = 0;
  for (int i = 0; i < rows.count; ++i) right += goes_right(ranks[i]) ? rows.weights[i] : 0;
  return rng_->uniform() * contest.node().weight < right;
}

// `levels` are by rank. A tree lists those that go the opposite way to NaN, so that unseen levels
// go with NaN.
void LevelCandidates::write_subset(const Leader& winner, const std::vector<double>& levels,
                                   Code cut, SplitRule& rule) const {
  const auto first_right = levels.begin() + cut + 1;
  const auto missing =
      std::find_if(levels.begin(), levels.end(), [](double level) { return std::isnan(level); });
  const bool missing_goes_right =
      missing == levels.end() ? choose_missing_side(winner) : missing >= first_right;
  rule.missing_side = missing_goes_right ? MissingSide::right : MissingSide::left;
  const auto begin = missing_goes_right ? levels.begin() : first_right;
  const auto end = missing_goes_right ? first_right : levels.end();
  rule.levels.resize(end - begin);
  std::transform(begin, end, rule.levels.begin(),
                 [](double level) { return static_cast<model::Level>(level); });
  std::sort(rule.levels.begin(), rule.levels.end());
}

}  // namespace gapforest::split
