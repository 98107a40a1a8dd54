#include "explain/plan.hpp"

#include <algorithm>
#include <utility>

namespace gapforest::explain {

RowSet rows_right_of_subset(const model::Tree& tree, std::uint32_t node, const double* column) {
  RowSet right = 0;
  for (std::size_t row = 0; row < kBlockRows; ++row) {
    const auto value = [&](FeatureId /*feature*/) { return column[row]; };
    right |= static_cast<RowSet>(tree.goes_right(tree.nodes[node], value)) << row;
  }
  return right;
}

Planner::Planner(const UsedColumns& columns) : columns_(&columns), histories_(columns.n_players) {}

Plan Planner::plan_of(const model::Tree& tree, const std::vector<std::uint32_t>& first_ranks,
                      const Band& band) {
  const std::vector<LeafValue>& leaves = band.leaves;
  Plan plan;
  plan.tree = &tree;
  plan.slot = band.slot;
  plan.base_value = band.offset;
  if (tree.nodes[0].is_leaf()) {
    plan.base_value += leaves[0].value;
    return plan;
  }
  for (const LeafValue& leaf : leaves) {
    plan.n_points = std::max<std::size_t>(plan.n_points, leaf.n_points);
  }
  plan.tests.reserve(leaves.size());
  plan.steps.reserve(leaves.size());
  add_step({{0, leaves.data(), leaves.data() + leaves.size()}, 0, {}, 1, 0}, first_ranks, plan);
  while (!pending_.empty()) {
    const Pending split = pending_.back();
    pending_.pop_back();
    shorten_path(split.depth - 1);
    const std::uint32_t column = split.edge.column;
    path_.push_back({column, std::exchange(histories_[column], split.edge.history)});
    add_step(split, first_ranks, plan);
  }
  shorten_path(0);
  return plan;
}

void Planner::shorten_path(std::size_t depth) {
  for (; path_.size() > depth; path_.pop_back()) {
    histories_[path_.back().column] = path_.back().history;
  }
}

void Planner::add_step(const Pending& split, const std::vector<std::uint32_t>& first_ranks,
                       Plan& plan) {
  const model::Tree& tree = *plan.tree;
  const model::Node& node = tree.nodes[split.branch.node];
  const LeafValue* middle = std::partition_point(
      split.branch.begin, split.branch.end,
      [rank = first_ranks[node.left + 1]](const LeafValue& leaf) { return leaf.rank < rank; });
  Branch first{node.left, split.branch.begin, middle};
  Branch second{node.left + 1, middle, split.branch.end};
  const auto is_split = [&](const Branch& branch) {
    return branch.begin != branch.end && !tree.nodes[branch.node].is_leaf();
  };
  if (!is_split(first)) std::swap(first, second);

  const double first_weight = tree.weights[first.node];
  const double second_weight = tree.weights[second.node];
  require(first_weight >= 0 && second_weight >= 0 && first_weight + second_weight > 0,
          "SHAP values need the training weight of each node, but one is negative or zero.");
  const std::uint32_t column = columns_->player_of[node.feature];
  const History earlier = histories_[column];
  const double share = first_weight / (first_weight + second_weight);
  const auto value_of = [&](const Branch& leaf) {
    return leaf.begin == leaf.end || is_split(leaf) ? 0 : leaf.begin->value;
  };
  const double first_value = value_of(first);
  const double second_value = value_of(second);

  plan.tests.push_back({
      node.value,
      columns_->of_feature[node.feature],
      split.branch.node,
      earlier.last_edge,
      first.node != node.left,
      node.missing_goes_right != 0,
      node.reads_levels(),
  });
  plan.steps.push_back({
      earlier.cover,
      share,
      second_value - split.origin,
      first_value - second_value,
      column,
      static_cast<std::uint8_t>(static_cast<int>(is_split(first)) +
                                static_cast<int>(is_split(second))),
      split.edge.history.last_edge % 2 != 0,
      earlier.last_edge != 0,
  });
  plan.base_value += split.probability * ((share * first_value) + ((1 - share) * second_value));
  plan.n_path_splits = std::max(plan.n_path_splits, split.depth + 1);

  const double origin = is_split(second) ? split.origin : second_value;
  const auto visit_later = [&](const Branch& child, std::size_t edge, double part) {
    const History history{static_cast<std::uint32_t>(edge), earlier.cover * part};
    pending_.push_back(
        {child, split.depth + 1, {column, history}, split.probability * part, origin});
  };
  if (is_split(second)) visit_later(second, (2 * plan.steps.size()) + 1, 1 - share);
  if (is_split(first)) visit_later(first, 2 * plan.steps.size(), share);
}

}  // namespace gapforest::explain
