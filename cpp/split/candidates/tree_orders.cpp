#include "split/candidates/tree_orders.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/code_path.hpp"

namespace gapforest::split {
namespace {

const CodePath kTreeOrderPath("split.levels.tree_order");

std::vector<GroupedRow> rows_by_group(const Problem& problem, const NodeRows& rows) {
  if (problem.groups.size == 0) return {};
  std::vector<GroupedRow> grouped(rows.count);
  for (int i = 0; i < rows.count; ++i) {
    grouped[i] = {problem.groups[problem.table.source_rows[rows.numbers[i]]], i};
  }
  std::sort(grouped.begin(), grouped.end(), [](GroupedRow a, GroupedRow b) {
    return std::tie(a.group, a.index) < std::tie(b.group, b.index);
  });
  return grouped;
}

// Overwrites the codes of `column`, to which `fitted` has been fitted.
TreeOrder describe(LevelOrder& fitted, const Contest& contest, FeatureId feature,
                   const NodeColumn& column) {
  const NodeRows& rows = contest.rows();
  fitted.write_ranks(column.codes);
  const std::vector<Code>& rank_of = fitted.rank_of();
  TreeOrder order;
  order.rank_of.assign(rank_of.begin(), rank_of.begin() + column.range.high + 1);
  order.levels =
      levels_by_rank(contest.problem().table, feature, rows, column.codes, fitted.n_levels());
  for (Code rank = 0; rank < fitted.n_levels(); ++rank) {
    if (std::isnan(order.levels[rank])) order.missing = rank;
  }
  return order;
}

// In the form of model::Tree::ranks.
std::vector<model::Rank> ranks_by_level(const TreeOrder& order) {
  std::vector<model::Rank> ranks;
  model::Rank next = 1;
  for (const double value : order.levels) {
    if (std::isnan(value)) continue;
    const auto level = static_cast<std::size_t>(value);
    ranks.resize(std::max(ranks.size(), level + 1), model::kUnranked);
    ranks[level] = next++;
  }
  return ranks;
}

}  // namespace

TreeOrders::TreeOrders(Contest& contest, const std::vector<FeatureId>& features)
    : place_of_(contest.problem().n_features(), -1) {
  const SplitOptions& options = contest.problem().options;
  const std::vector<GroupedRow> grouped = rows_by_group(contest.problem(), contest.rows());
  LevelOrder fitted(contest.problem());
  for (const FeatureId& feature : features) {
    if (!options.is_categorical(feature)) continue;
    const NodeColumn column = contest.read({&feature, 1})[0];
    if (column.is_constant()) continue;
    const std::optional<TreeDiscounts> discounts =
        fitted.fit_tree(contest.node(), column.codes, column.range.high, grouped);
    if (!discounts) continue;
    kTreeOrderPath.mark();
    place_of_[feature] = static_cast<int>(orders_.size());
    orders_.push_back(describe(fitted, contest, feature, column));
    orders_.back().discounts = *discounts;
  }
}

void TreeOrders::store_in(model::Tree& tree) const {
  constexpr int kNotStored = -1;
  std::vector<int> numbers(orders_.size(), kNotStored);
  for (model::Node& node : tree.nodes) {
    if (node.kind() != model::NodeKind::rank) continue;
    const int place = place_of_[node.feature];
    if (numbers[place] == kNotStored) {
      const std::vector<model::Rank> ranks = ranks_by_level(orders_[place]);
      numbers[place] = static_cast<int>(tree.add_order({ranks.data(), ranks.size()}));
    }
    node.value = model::Node::rank_value(numbers[place], node.rank_cut());
  }
}

bool has_tree_orders(const Problem& problem) {
  // Ordering a feature costs as much as trying it at one depth. With more than this many for each
  // that a node draws, the orders would take longer than the tree, and most would go unused.
  constexpr std::size_t kMaxPerDrawn = 16;
  constexpr std::size_t kAlwaysAffordable = 64;
  const SplitOptions& options = problem.options;
  const auto count = static_cast<std::size_t>(
      std::count(options.categorical.begin(), options.categorical.end(), true));
  const bool is_affordable =
      count <= kAlwaysAffordable || count / kMaxPerDrawn <= options.max_features;
  return count > 0 && count <= model::kMaxOrders && is_affordable && !is_totally_random(options);
}

}  // namespace gapforest::split
