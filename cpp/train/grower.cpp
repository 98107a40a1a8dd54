#include "train/grower.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <tuple>

#include "train/prune.hpp"

namespace gapforest::train {
namespace {

template <class T>
std::vector<T> select(const std::vector<T>& by_node, const std::vector<NodeId>& ids) {
  std::vector<T> result(ids.size());
  std::transform(ids.begin(), ids.end(), result.begin(), [&](NodeId id) { return by_node[id]; });
  return result;
}

}  // namespace

Grower::Grower(const TrainingSet& set, Tasks& tasks)
    : finder_(set.problem, tasks),
      task_(task::make_task(set.targets)),
      set_(&set),
      options_(set.options),
      tasks_(&tasks),
      measures_children_(options_->min_impurity_decrease > 0 ||
                         options_->max_leaf_nodes != split::kUnlimited ||
                         !options_->monotonic.empty()) {}

void Grower::grow_subtree(Sample& sample, TreeBuilder& builder, SubtreeTask subtree) {
  sample_ = &sample;
  builder_ = &builder;
  root_weight_ = subtree.root_weight;
  if (subtree.depth == 0 && split::has_tree_orders(set_->problem) &&
      !measure(builder.ranges[0]).is_pure) {
    builder.orders = finder_.order_levels(builder.tree.seed, task_->responses_for_levels());
  }
  finder_.start_subtree(builder.tree.seed, subtree.seed, builder.orders.get());
  if (set_->problem.draws_by_depth()) {
    grow_depth(subtree);
  } else if (options_->max_leaf_nodes == split::kUnlimited) {
    grow_depth_first(subtree);
  } else {
    grow_best_first();
  }
  resolve_thresholds();
}

void Grower::grow_pending(GrowingTree& growing) {
  TreeBuilder& builder = growing.builder;
  // Few trees have more nodes than rows. Reserved memory costs nothing until it is written, whereas
  // the arrays that a growing vector leaves behind stay resident.
  builder.reserve(builder.ranges[0].count);
  // NOLINTNEXTLINE(modernize-loop-convert): growing a subtree appends to the list.
  for (std::size_t i = 0; i < builder.pending.size(); ++i) {
    grow_subtree(growing.sample, builder, builder.pending[i]);
  }
  builder.pending.clear();
}

void Grower::grow_next_depth(GrowingTree& growing) {
  const SubtreeTask task = growing.builder.pending.back();
  growing.builder.pending.clear();
  grow_subtree(growing.sample, growing.builder, task);
}

void Grower::finish(GrowingTree& growing) {
  TreeBuilder& builder = growing.builder;
  model::Tree& tree = builder.tree;
  builder.draw_missing_sides();
  const bool prunes = options_->ccp_alpha > 0;
  if (prunes) {
    const std::vector<NodeId> kept = prune(tree, options_->ccp_alpha);
    builder.ranges = select(builder.ranges, kept);
    if (!builder.bounds.empty()) builder.bounds = select(builder.bounds, kept);
  }
  if (builder.orders) builder.orders->store_in(tree);
  if (!prunes && !measures_children_) return;
  for (NodeId id = 0; id < builder.ranges.size(); ++id) {
    if (prunes ? !tree.nodes[id].is_leaf() : !builder.is_unwritten(id)) continue;
    tasks_->checkpoint(builder.ranges[id].count);
    rows_ = growing.sample[builder.ranges[id]];
    // A split that was pruned or turned down has left the rows partitioned.
    rows_.is_ascending = false;
    task_->measure(rows_);
    tree.nodes[id] = task_->make_leaf(builder.bounds_of(id), tree);
  }
}

void Grower::grow_depth_first(const SubtreeTask& subtree) {
  // Enough work, some milliseconds, to be worth handing to another thread.
  constexpr int kSubtreeRows = 1U << 14U;
  // If weights are repeats, the number of distinct rows may decide nothing, so trees stay whole.
  const int subtree_rows =
      set_->targets.format.weights_are_repeats ? static_cast<int>(kMaxRows) : kSubtreeRows;
  // The right children that are waiting for their left siblings' subtrees.
  std::vector<OpenNode> stack;
  std::uint64_t n_deferred = 0;
  Proposal proposal;
  OpenNode& node = proposal.parent = {subtree.id, subtree.depth, 0};
  while (true) {
    if (propose(proposal)) {
      const NodeId left = commit(proposal);
      if (std::min(proposal.n_left, builder_->ranges[left + 1].count) < subtree_rows) {
        OpenNode& right = stack.emplace_back();
        node.id = left;
        right.id = left + 1;
        right.depth = ++node.depth;
        right.n_constant = node.n_constant = finder_.n_constant();
        continue;
      }
      for (const NodeId id : {left, left + 1}) {
        const std::uint64_t seed = derive_seed(scramble(subtree.seed), n_deferred++);
        builder_->pending.push_back({id, node.depth + 1, seed, root_weight_});
      }
    }
    if (stack.empty()) return;
    node = stack.back();
    stack.pop_back();
  }
}

// Children are appended to the tree, so the nodes of one depth are consecutive. Threads do not
// share such a tree, since each would have to read the drawn columns again.
void Grower::grow_depth(const SubtreeTask& task) {
  const std::vector<Range>& ranges = builder_->ranges;
  const auto end = static_cast<NodeId>(ranges.size());
  std::size_t n_rows = 0;
  for (NodeId id = task.id; id < end; ++id) n_rows += ranges[id].count;
  if (task.depth < options_->max_depth)
    finder_.start_depth(builder_->first_draw + task.depth, n_rows);
  Proposal proposal;
  for (NodeId id = task.id; id < end; ++id) {
    // Other trees have had the cache since these rows were partitioned.
    if (id + 2 < end) sample_->prefetch(ranges[id + 2]);
    proposal.parent = {id, task.depth, 0};
    if (propose(proposal)) commit(proposal);
  }
  if (ranges.size() == end) return;
  builder_->pending.push_back(
      {end, task.depth + 1, derive_seed(scramble(task.seed), 0), root_weight_});
}

void Grower::grow_best_first() {
  // Ties go to the older node.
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

task::NodeSummary Grower::measure(Range range) {
  rows_ = (*sample_)[range];
  return task_->measure(rows_);
}

// Measures `proposal.parent`, and fills in the rest if it returns true: the node is to be split.
bool Grower::propose(Proposal& proposal) {
  const OpenNode& node = proposal.parent;
  const Range range = builder_->ranges[node.id];
  tasks_->checkpoint(range.count);
  const task::NodeSummary summary = measure(range);
  if (node.depth == 0) root_weight_ = summary.weight;
  model::Tree& tree = builder_->tree;
  tree.weights[node.id] = summary.weight;
  tree.impurities[node.id] = summary.impurity;

  const double min_weight = options_->min_weight_fraction_leaf * root_weight_;
  const auto n_rows = static_cast<std::size_t>(range.count);
  const task::Bounds bounds = builder_->bounds_of(node.id);
  const bool must_be_leaf = summary.is_pure || node.depth >= options_->max_depth ||
                            n_rows < options_->min_samples_split ||
                            n_rows / 2 < options_->min_samples_leaf ||
                            summary.weight < 2 * min_weight;
  const std::optional<split::Partition> sides =
      must_be_leaf ? std::nullopt
                   : finder_.find(task_->responses(), {min_weight, bounds.lowest, bounds.highest},
                                  node.n_constant, proposal.rule);
  if (!sides) {
    // With pruning, `finish` writes the leaves that remain.
    if (options_->ccp_alpha == 0) tree.nodes[node.id] = task_->make_leaf(bounds, tree);
    return false;
  }
  proposal.n_left = sample_->partition(range, *sides, partition_scratch_);
  return !measures_children_ || measure_children(summary, proposal);
}

// Sets the improvement and the children's bounds. Returns whether the improvement is enough.
//
// Under a monotonic constraint, the mean of the two children's predictions becomes an upper bound
// for one child's whole subtree, and a lower bound for the other's.
bool Grower::measure_children(const task::NodeSummary& parent, Proposal& proposal) {
  const split::SplitRule& rule = proposal.rule;
  // NaN has no place in the order of a feature, so splitting it off alone is not constrained.
  const int sign = rule.threshold == kInfinity ? 0 : options_->sign_of(rule.feature);
  double decrease = parent.weight * parent.impurity;
  double middle = 0;
  const auto [begin, count] = builder_->ranges[proposal.parent.id];
  const int n_left = proposal.n_left;
  proposal.left = proposal.right = builder_->bounds_of(proposal.parent.id);
  for (const Range range : {Range{begin, n_left}, Range{begin + n_left, count - n_left}}) {
    const task::NodeSummary child = measure(range);
    decrease -= child.weight * child.impurity;
    if (sign != 0) middle += task_->constrained_value() / 2;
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

// Writes the split into the tree, and appends its two children. Returns the left one.
NodeId Grower::commit(const Proposal& proposal) {
  // Few enough that their nodes stay in the cache while they wait.
  constexpr std::size_t kMaxUnresolved = 512;
  if (unresolved_.size() == kMaxUnresolved) resolve_thresholds();
  const split::SplitRule& rule = proposal.rule;
  const auto [begin, count] = builder_->ranges[proposal.parent.id];
  bool missing_goes_right = rule.missing_side == split::MissingSide::right;
  if (rule.missing_side == split::MissingSide::unseen) {
    if (options_->unseen_levels_are_rare) {
      missing_goes_right = 2 * proposal.n_left <= count;
    } else {
      builder_->without_missing.push_back(proposal.parent.id);
    }
  }
  model::Tree& tree = builder_->tree;
  const auto left = static_cast<NodeId>(tree.nodes.size());
  model::Node& node = tree.nodes[proposal.parent.id];
  node = model::Node::make(rule.kind, rule.threshold, left, rule.feature, missing_goes_right);
  if (rule.kind == model::NodeKind::subset) {
    node.value = tree.add_level_set({rule.levels.data(), rule.levels.size()});
  } else if (rule.kind == model::NodeKind::oblique) {
    node.feature = tree.add_projection(rule.projection);
  } else if (rule.midway_between) {
    unresolved_.push_back(proposal.parent.id);
    for (const RowId row : {rule.midway_between->left, rule.midway_between->right}) {
      data::TableCell& cell = adjacent_cells_.emplace_back();
      cell.row = row;
      cell.column = rule.feature;
    }
  }
  builder_->add_node(begin, proposal.n_left);
  builder_->add_node(begin + proposal.n_left, count - proposal.n_left);
  if (!builder_->bounds.empty()) {
    builder_->bounds.insert(builder_->bounds.end(), {proposal.left, proposal.right});
  }
  return left;
}

// The user's matrix is rarely in the cache. Looking up many values at once overlaps their misses.
void Grower::resolve_thresholds() {
  set_->problem.table.look_up(adjacent_cells_, adjacent_values_);
  for (std::size_t i = 0; i < unresolved_.size(); ++i) {
    builder_->tree.nodes[unresolved_[i]].value =
        split::between(adjacent_values_[2 * i], adjacent_values_[(2 * i) + 1], 0.5);
  }
  unresolved_.clear();
  adjacent_cells_.clear();
}

}  // namespace gapforest::train
