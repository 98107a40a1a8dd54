#include "train/grower.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "train/prune.hpp"

namespace gapforest {
namespace {

// Keeps the memory of the arrays.
void clear(Tree& tree) {
  tree.nodes.clear();
  tree.row_counts.clear();
  tree.weights.clear();
  tree.impurities.clear();
  tree.vector_offsets.resize(1);
  tree.vector_slots.clear();
  tree.vector_values.clear();
  tree.level_offsets.resize(1);
  tree.levels.clear();
  tree.projections.clear();
}

}  // namespace

Grower::Grower(const Problem& problem, Tasks& tasks)
    : problem_(&problem),
      options_(&problem.options),
      tasks_(&tasks),
      weighs_children_(options_->min_impurity_decrease > 0 ||
                       options_->max_leaf_nodes != kUnlimited || !options_->monotonic.empty()),
      sample_(problem),
      statistics_(problem),
      finder_(problem, tasks) {}

Tree Grower::grow(std::uint64_t seed, const Bag& bag) {
  clear(tree_);
  tree_.seed = seed;
  places_.clear();
  finder_.start_tree(seed);
  add_node({sample_.fill(bag), -kInfinity, kInfinity});
  if (options_->max_leaf_nodes == kUnlimited) {
    grow_depth_first();
  } else {
    grow_best_first();
  }

  if (options_->ccp_alpha > 0) {
    std::vector<Place> kept;
    for (const NodeId id : prune(tree_, options_->ccp_alpha)) kept.push_back(places_[id]);
    places_ = std::move(kept);
  }
  for (NodeId id = 0; id < tree_.nodes.size(); ++id) finish(id);
  // A copy has no spare capacity.
  return tree_;
}

void Grower::grow_depth_first() {
  std::vector<OpenNode> stack{{0, 0, 0}};
  Proposal proposal;
  while (!stack.empty()) {
    const OpenNode node = stack.back();
    stack.pop_back();
    if (!propose(node, proposal)) continue;
    const NodeId left = commit(proposal);
    stack.push_back({left + 1, node.depth + 1, finder_.n_constant()});
    stack.push_back({left, node.depth + 1, finder_.n_constant()});
  }
}

void Grower::grow_best_first() {
  const auto is_worse = [](const Proposal& a, const Proposal& b) {
    return std::tie(a.improvement, b.parent.id) < std::tie(b.improvement, a.parent.id);
  };
  std::vector<Proposal> heap;
  const auto consider = [&](NodeId id, std::size_t depth) {
    Proposal proposal;
    if (!propose({id, depth, 0}, proposal)) return;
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

// Measures `node`, and returns whether it is to be split.
bool Grower::propose(OpenNode node, Proposal& proposal) {
  const Place place = places_[node.id];
  const auto [begin, count] = place.range;
  tasks_->checkpoint(count);
  statistics_.measure(sample_[place.range]);
  tree_.weights[node.id] = statistics_.weight();
  tree_.impurities[node.id] = statistics_.impurity();

  const double min_weight = options_->min_weight_fraction_leaf * tree_.weights[0];
  const auto n_rows = static_cast<std::size_t>(count);
  if (statistics_.is_pure() || node.depth >= options_->max_depth ||
      n_rows < options_->min_samples_split || n_rows / 2 < options_->min_samples_leaf ||
      statistics_.weight() < 2 * min_weight ||
      !finder_.find(statistics_, {min_weight, place.lowest, place.highest}, node.n_constant)) {
    // This saves measuring it again, unless pruning may yet remove it.
    if (options_->ccp_alpha == 0) write_leaf(node.id);
    return false;
  }

  const int n_left = finder_.apply(sample_, place.range, proposal.rule);
  proposal.parent = node;
  proposal.left = {{begin, n_left}, place.lowest, place.highest};
  proposal.right = {{begin + n_left, count - n_left}, place.lowest, place.highest};
  return !weighs_children_ || weigh_children(proposal);
}

// Sets the improvement and the children's bounds. Returns whether the improvement is enough.
bool Grower::weigh_children(Proposal& proposal) {
  const SplitRule& rule = proposal.rule;
  // NaN has no place in the order of a feature, so a split of NaN from all else binds nothing.
  const int sign = rule.threshold == kInfinity ? 0 : options_->sign_of(rule.feature);
  double decrease = statistics_.weight() * statistics_.impurity();
  double middle = 0;
  for (const Range range : {proposal.left.range, proposal.right.range}) {
    statistics_.measure(sample_[range]);
    decrease -= statistics_.weight() * statistics_.impurity();
    if (sign != 0) middle += statistics_.constrained_value() / 2;
  }
  if (sign != 0) {
    middle = std::clamp(middle, proposal.left.lowest, proposal.left.highest);
    (sign > 0 ? proposal.left : proposal.right).highest = middle;
    (sign > 0 ? proposal.right : proposal.left).lowest = middle;
  }
  proposal.improvement = std::max(decrease / tree_.weights[0], 0.0);
  return proposal.improvement + std::numeric_limits<double>::epsilon() >=
         options_->min_impurity_decrease;
}

// Returns the left child.
NodeId Grower::commit(const Proposal& proposal) {
  const SplitRule& rule = proposal.rule;
  const auto left = static_cast<NodeId>(tree_.nodes.size());
  Node node = Node::make(rule.kind, rule.threshold, left, rule.feature, rule.missing_goes_right);
  if (rule.kind == NodeKind::subset) {
    node.value = tree_.add_level_set({rule.levels.data(), rule.levels.size()});
  } else if (rule.kind == NodeKind::oblique) {
    node.feature = tree_.add_projection(rule.projection);
  }
  tree_.nodes[proposal.parent.id] = node;
  places_[proposal.parent.id].gap = rule.gap;
  add_node(proposal.left);
  add_node(proposal.right);
  return left;
}

void Grower::add_node(const Place& place) {
  places_.push_back(place);
  tree_.nodes.push_back(Node::make(NodeKind::scalar_leaf, 0));
  tree_.row_counts.push_back(place.range.count);
  tree_.weights.push_back(0);
  tree_.impurities.push_back(0);
}

// Fills in the threshold or the prediction, if that is still to do.
void Grower::finish(NodeId id) {
  const Place& place = places_[id];
  Node& node = tree_.nodes[id];
  if (std::isnan(node.value)) {
    node.value = middle(problem_->table.columns[node.feature], place.gap);
  } else if (!place.has_prediction && node.is_leaf()) {
    tasks_->checkpoint(place.range.count);
    // A split that was turned down has left the rows partitioned.
    statistics_.measure_unordered(sample_[place.range]);
    write_leaf(id);
  }
}

// For the node just measured.
void Grower::write_leaf(NodeId id) {
  Place& place = places_[id];
  place.has_prediction = true;
  std::vector<SlotValue>& values = leaf_values_;
  values.assign(statistics_.values().begin(), statistics_.values().end());
  if (problem_->is_classification()) {
    for (SlotValue& share : values) share.value /= statistics_.weight();
  }
  if (!options_->monotonic.empty()) clip(place, values);

  if (values.size() == 1) {
    tree_.nodes[id] = problem_->is_classification()
                          ? Node::make(NodeKind::pure_leaf, values[0].slot)
                          : Node::make(NodeKind::scalar_leaf, values[0].value);
    return;
  }
  const auto number = static_cast<double>(tree_.vector_offsets.size() - 1);
  tree_.nodes[id] = Node::make(NodeKind::vector_leaf, number);
  for (const auto [slot, value] : values) {
    tree_.vector_slots.push_back(slot);
    tree_.vector_values.push_back(value);
  }
  tree_.vector_offsets.push_back(tree_.vector_slots.size());
}

// Moves the prediction of the leaf just measured into its bounds.
void Grower::clip(const Place& place, std::vector<SlotValue>& values) const {
  const double value = statistics_.constrained_value();
  const double clipped = std::clamp(value, place.lowest, place.highest);
  if (clipped == value) return;
  if (problem_->is_classification()) {
    values = {{0, 1 - clipped}, {1, clipped}};
  } else {
    values[0].value = clipped;
  }
}

}  // namespace gapforest
