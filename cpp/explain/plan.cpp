#include "explain/plan.hpp"

#include <algorithm>
#include <utility>

#include "predict/predict.hpp"

namespace gapforest {

UsedColumns::UsedColumns(const Forest& forest) : of_feature(forest.n_features, kUnused) {
  for (const auto& tree : forest.trees) {
    require(tree->projections.empty(),
            "SHAP values are not defined for oblique splits, which test several features at once. "
            "Refit with another splitter to explain the forest.");
    if (features.size() == forest.n_features) continue;
    for (const Node& node : tree->nodes) {
      if (of_feature[node.feature] != kUnused || node.is_leaf()) continue;
      of_feature[node.feature] = static_cast<std::uint32_t>(features.size());
      features.push_back(static_cast<FeatureId>(node.feature));
    }
  }
}

std::vector<bool> implied_slots(const Outputs& outputs) {
  std::vector<bool> is_implied(outputs.n_slots());
  for (std::size_t output = 0; output < outputs.count(); ++output) {
    is_implied[outputs.first_slot[output]] = outputs.is_classification;
  }
  return is_implied;
}

RowSet rows_right_of_subset(const Tree& tree, std::uint32_t node, const double* column) {
  RowSet right = 0;
  for (std::size_t row = 0; row < kBlockRows; ++row) {
    const auto value = [&](FeatureId /*feature*/) { return column[row]; };
    right |= static_cast<RowSet>(tree.goes_right(tree.nodes[node], value)) << row;
  }
  return right;
}

Planner::Planner(const Outputs& outputs, const UsedColumns& columns, bool hard_voting)
    : outputs_(&outputs),
      columns_(&columns),
      hard_voting_(hard_voting),
      is_implied_(implied_slots(outputs)),
      entries_(outputs.n_slots()),
      tests_(columns.features.size()) {}

std::vector<Plan> Planner::plans_of(const Tree& tree, Tasks& tasks) {
  list_entries(tree);
  std::vector<Plan> plans;
  for (const Slot slot : slots_) {
    plans.push_back(plan_of(tree, slot));
    entries_[slot].clear();
    tasks.checkpoint(plans.back().steps.size());
  }
  return plans;
}

void Planner::list_entries(const Tree& tree) {
  slots_.clear();
  first_ranks_.resize(tree.nodes.size());
  std::uint32_t rank = 0;
  for (std::vector<NodeId> unseen{0}; !unseen.empty();) {
    NodeId id = unseen.back();
    unseen.pop_back();
    for (first_ranks_[id] = rank; !tree.nodes[id].is_leaf(); id = tree.nodes[id].left) {
      unseen.push_back(tree.nodes[id].left + 1);
    }
    const auto add = [&](Slot slot, double value) {
      if (is_implied_[slot]) return;
      if (entries_[slot].empty()) slots_.push_back(slot);
      entries_[slot].push_back({rank, value});
    };
    for_each_contribution(tree, tree.nodes[id], *outputs_, hard_voting_, add);
    ++rank;
  }
  std::sort(slots_.begin(), slots_.end());
}

Plan Planner::plan_of(const Tree& tree, Slot slot) {
  const std::vector<Entry>& entries = entries_[slot];
  Plan plan;
  plan.tree = &tree;
  plan.slot = slot;
  if (tree.nodes[0].is_leaf()) {
    plan.base_value = entries[0].value;
    return plan;
  }
  plan.steps.reserve(entries.size());
  add_step({{0, entries.data(), entries.data() + entries.size()}, 0, {}, 1}, plan);
  while (!pending_.empty()) {
    const Pending split = pending_.back();
    pending_.pop_back();
    shorten_path(split.depth - 1);
    Tests& tests = tests_[split.edge.column];
    path_.push_back({split.edge.column, tests});
    n_path_features_ += static_cast<std::size_t>(tests.last_edge == 0);
    tests = split.edge.tests;
    add_step(split, plan);
  }
  shorten_path(0);
  return plan;
}

void Planner::shorten_path(std::size_t depth) {
  for (; path_.size() > depth; path_.pop_back()) {
    tests_[path_.back().column] = path_.back().tests;
    n_path_features_ -= static_cast<std::size_t>(path_.back().tests.last_edge == 0);
  }
}

void Planner::add_step(const Pending& split, Plan& plan) {
  const Tree& tree = *plan.tree;
  const Node& node = tree.nodes[split.branch.node];
  const Entry* middle = std::partition_point(
      split.branch.begin, split.branch.end,
      [rank = first_ranks_[node.left + 1]](const Entry& entry) { return entry.rank < rank; });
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
  const std::uint32_t column = columns_->of_feature[node.feature];
  const Tests earlier = tests_[column];
  const std::uint32_t parent_edge = split.edge.tests.last_edge;
  const std::uint32_t level = (parent_edge / 2) + 1 + (parent_edge % 2);

  Step& step = plan.steps.emplace_back();
  step.threshold = node.value;
  step.cover = earlier.cover;
  step.share = first_weight / (first_weight + second_weight);
  step.column = column;
  step.node = split.branch.node;
  step.earlier_edge = earlier.last_edge;
  step.is_second = parent_edge % 2 != 0;
  step.first_is_right = first.node != node.left;
  step.missing_goes_right = node.missing_goes_right != 0;
  step.is_subset = node.kind() == NodeKind::subset;

  const auto add_child = [&](const Branch& child, std::uint32_t edge, double share, double& value) {
    if (is_split(child)) {
      ++step.n_split_children;
      const ColumnTests tests{column, {edge, earlier.cover * share}};
      pending_.push_back({child, split.depth + 1, tests, split.probability * share});
    } else if (child.begin != child.end) {
      value = child.begin->value;
      plan.base_value += split.probability * share * value;
    }
  };
  add_child(second, (2 * level) + 1, 1 - step.share, step.second_value);
  add_child(first, 2 * level, step.share, step.first_value);

  plan.n_levels = std::max<std::size_t>(plan.n_levels, level + 1);
  plan.n_path_features = std::max(
      plan.n_path_features, n_path_features_ + static_cast<std::size_t>(earlier.last_edge == 0));
}

}  // namespace gapforest
