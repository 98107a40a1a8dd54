#include "train/grower.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "train/prune.hpp"

namespace gapforest::train {
namespace {

template <class T>
std::vector<T> chosen(const std::vector<T>& by_node, const std::vector<NodeId>& ids) {
  std::vector<T> result(ids.size());
  std::transform(ids.begin(), ids.end(), result.begin(), [&](NodeId id) { return by_node[id]; });
  return result;
}

}  // namespace

Grower::Grower(const split::Problem& problem, Tasks& tasks)
    : problem_(&problem),
      options_(&problem.options),
      tasks_(&tasks),
      weighs_children_(options_->min_impurity_decrease > 0 ||
                       options_->max_leaf_nodes != split::kUnlimited ||
                       !options_->monotonic.empty()),
      statistics_(problem),
      finder_(problem, tasks) {}

void Grower::grow(split::Sample& sample, Branch& branch, Shoot shoot) {
  sample_ = &sample;
  branch_ = &branch;
  root_weight_ = shoot.root_weight;
  finder_.start(branch.tree.seed, shoot.seed);
  if (options_->max_leaf_nodes == split::kUnlimited) {
    grow_depth_first(shoot);
  } else {
    grow_best_first();
  }
  look_up_thresholds();
}

void Grower::finish(split::Sample& sample, Branch& branch) {
  branch_ = &branch;
  const bool prunes = options_->ccp_alpha > 0;
  if (prunes) {
    const std::vector<NodeId> kept = prune(branch.tree, options_->ccp_alpha);
    branch.ranges = chosen(branch.ranges, kept);
    if (!branch.bounds.empty()) branch.bounds = chosen(branch.bounds, kept);
  } else if (!weighs_children_) {
    return;
  }
  for (NodeId id = 0; id < branch.ranges.size(); ++id) {
    if (prunes ? !branch.tree.nodes[id].is_leaf() : !branch.is_unwritten(id)) continue;
    tasks_->checkpoint(branch.ranges[id].count);
    // A split that was turned down has left the rows partitioned.
    statistics_.measure_unordered(sample, branch.ranges[id]);
    write_leaf(id);
  }
}

void Grower::grow_depth_first(const Shoot& shoot) {
  // Enough work, some milliseconds, to be worth handing to another thread.
  constexpr int kShootRows = 1U << 14U;
  // Repeated rows must give the tree that weights do, so their number may decide nothing.
  const int shoot_rows = problem_->weights_are_repeats ? static_cast<int>(kMaxRows) : kShootRows;
  std::vector<OpenNode> stack;
  std::uint64_t n_shoots = 0;
  Proposal proposal;
  OpenNode& node = proposal.parent = {shoot.id, shoot.depth, 0};
  while (true) {
    if (propose(proposal)) {
      const NodeId left = commit(proposal);
      if (std::min(proposal.n_left, branch_->ranges[left + 1].count) < shoot_rows) {
        OpenNode& right = stack.emplace_back();
        node.id = left;
        right.id = left + 1;
        right.depth = ++node.depth;
        right.n_constant = node.n_constant = finder_.n_constant();
        continue;
      }
      for (const NodeId id : {left, left + 1}) {
        const std::uint64_t seed = derive_seed(scramble(shoot.seed), n_shoots++);
        branch_->shoots.push_back({id, node.depth + 1, seed, root_weight_});
      }
    }
    if (stack.empty()) return;
    node = stack.back();
    stack.pop_back();
  }
}

void Grower::grow_best_first() {
  const auto is_worse = [](const Proposal& a, const Proposal& b) {
    return std::tie(a.improvement, b.parent.id) < std::tie(b.improvement, a.parent.id);
  };
  std::vector<Proposal> heap;
  const auto consider = [&](NodeId id, std::size_t depth) {
    Proposal proposal;
    proposal.parent = {id, depth, 0};
    if (!propose(proposal)) return;
    heap.push_back(std::move(proposal));
    std::push_heap(heap.begin(), heap.end(), is_worse);
  };

  consider(0, 0);
  for (std::size_t n_leaves = 1; n_leaves < options_->max_leaf_nodes && !heap.empty(); ++n_leaves) {
    std::pop_heap(heap.begin(), heap.end(), is_worse);
    const std::size_t depth = heap.back().parent.depth + 1;
    const NodeId left = commit(heap.back());
    heap.pop_back();
    consider(left, depth);
    consider(left + 1, depth);
  }
}

// Measures the proposal's parent, and returns whether it is to be split.
bool Grower::propose(Proposal& proposal) {
  const OpenNode& node = proposal.parent;
  const split::Range range = branch_->ranges[node.id];
  tasks_->checkpoint(range.count);
  statistics_.measure(*sample_, range);
  if (node.depth == 0) root_weight_ = statistics_.weight();
  model::Tree& tree = branch_->tree;
  tree.weights[node.id] = statistics_.weight();
  tree.impurities[node.id] = statistics_.impurity();

  const double min_weight = options_->min_weight_fraction_leaf * root_weight_;
  const auto n_rows = static_cast<std::size_t>(range.count);
  const auto [lowest, highest] = branch_->bounds_of(node.id);
  if (statistics_.is_pure() || node.depth >= options_->max_depth ||
      n_rows < options_->min_samples_split || n_rows / 2 < options_->min_samples_leaf ||
      statistics_.weight() < 2 * min_weight ||
      !finder_.find(statistics_, {min_weight, lowest, highest}, node.n_constant)) {
    // This saves measuring it again, unless pruning may yet remove it.
    if (options_->ccp_alpha == 0) write_leaf(node.id);
    return false;
  }

  proposal.n_left = finder_.apply(*sample_, range, proposal.rule);
  return !weighs_children_ || weigh_children(proposal);
}

// Sets the improvement and the children's bounds. Returns whether the improvement is enough.
bool Grower::weigh_children(Proposal& proposal) {
  const split::SplitRule& rule = proposal.rule;
  // NaN has no place in the order of a feature, so a split of NaN from all else binds nothing.
  const int sign = rule.threshold == kInfinity ? 0 : options_->sign_of(rule.feature);
  double decrease = statistics_.weight() * statistics_.impurity();
  double middle = 0;
  const auto [begin, count] = branch_->ranges[proposal.parent.id];
  const int n_left = proposal.n_left;
  proposal.left = proposal.right = branch_->bounds_of(proposal.parent.id);
  for (const split::Range range :
       {split::Range{begin, n_left}, split::Range{begin + n_left, count - n_left}}) {
    statistics_.measure(*sample_, range);
    decrease -= statistics_.weight() * statistics_.impurity();
    if (sign != 0) middle += statistics_.constrained_value() / 2;
  }
  if (sign != 0) {
    middle = std::clamp(middle, proposal.left.lowest, proposal.left.highest);
    (sign > 0 ? proposal.left : proposal.right).highest = middle;
    (sign > 0 ? proposal.right : proposal.left).lowest = middle;
  }
  proposal.improvement = std::max(decrease / root_weight_, 0.0);
  return proposal.improvement + std::numeric_limits<double>::epsilon() >=
         options_->min_impurity_decrease;
}

// Returns the left child.
NodeId Grower::commit(const Proposal& proposal) {
  // Few enough to stay in the cache while they wait.
  constexpr std::size_t kMostOpen = 512;
  if (open_thresholds_.size() == kMostOpen) look_up_thresholds();
  const split::SplitRule& rule = proposal.rule;
  model::Tree& tree = branch_->tree;
  const auto left = static_cast<NodeId>(tree.nodes.size());
  model::Node& node = tree.nodes[proposal.parent.id];
  node = model::Node::make(rule.kind, rule.threshold, left, rule.feature, rule.missing_goes_right);
  if (rule.kind == model::NodeKind::subset) {
    node.value = tree.add_level_set({rule.levels.data(), rule.levels.size()});
  } else if (rule.kind == model::NodeKind::oblique) {
    node.feature = tree.add_projection(rule.projection);
  } else if (std::isnan(rule.threshold)) {
    open_thresholds_.push_back(proposal.parent.id);
    for (const RowId row : {rule.gap.left, rule.gap.right}) {
      data::TableCell& cell = gap_cells_.emplace_back();
      cell.row = row;
      cell.column = rule.feature;
    }
  }
  const auto [begin, count] = branch_->ranges[proposal.parent.id];
  branch_->add_node(begin, proposal.n_left);
  branch_->add_node(begin + proposal.n_left, count - proposal.n_left);
  if (!branch_->bounds.empty()) {
    branch_->bounds.insert(branch_->bounds.end(), {proposal.left, proposal.right});
  }
  return left;
}

// The rows' values are rarely in the cache, and many are fetched in the time of a few.
void Grower::look_up_thresholds() {
  problem_->table.look_up(gap_cells_, gap_values_);
  for (std::size_t i = 0; i < open_thresholds_.size(); ++i) {
    branch_->tree.nodes[open_thresholds_[i]].value =
        split::between(gap_values_[2 * i], gap_values_[(2 * i) + 1], 0.5);
  }
  open_thresholds_.clear();
  gap_cells_.clear();
}

// For the node just measured.
void Grower::write_leaf(NodeId id) {
  model::Tree& tree = branch_->tree;
  const auto plain_leaf = [&](split::SlotValue only) {
    return problem_->is_classification()
               ? model::Node::make(model::NodeKind::pure_leaf, only.slot)
               : model::Node::make(model::NodeKind::scalar_leaf, only.value);
  };
  if (statistics_.values().size == 1 && options_->monotonic.empty()) {
    tree.nodes[id] = plain_leaf(statistics_.values()[0]);
    return;
  }
  std::vector<split::SlotValue>& values = leaf_values_;
  values.assign(statistics_.values().begin(), statistics_.values().end());
  if (problem_->is_classification()) {
    for (split::SlotValue& share : values) share.value /= statistics_.weight();
  }
  if (!options_->monotonic.empty()) clip(branch_->bounds[id], values);

  if (values.size() == 1) {
    tree.nodes[id] = plain_leaf(values[0]);
    return;
  }
  const auto number = static_cast<double>(tree.vector_offsets.size() - 1);
  tree.nodes[id] = model::Node::make(model::NodeKind::vector_leaf, number);
  for (const auto [slot, value] : values) {
    tree.vector_slots.push_back(slot);
    tree.vector_values.push_back(value);
  }
  tree.vector_offsets.push_back(tree.vector_slots.size());
}

// Moves the prediction of the leaf just measured into its bounds.
void Grower::clip(Bounds bounds, std::vector<split::SlotValue>& values) const {
  const double value = statistics_.constrained_value();
  const double clipped = std::clamp(value, bounds.lowest, bounds.highest);
  if (clipped == value) return;
  if (problem_->is_classification()) {
    values = {{0, 1 - clipped}, {1, clipped}};
  } else {
    values[0].value = clipped;
  }
}

}  // namespace gapforest::train
