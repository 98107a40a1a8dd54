// The leaf samples name each OOB row's leaf, so its path is climbed from there, without X.
//
// A tree is handled one slot at a time. A slot's value is zero outside the ancestors of the leaves
// that predict it, and only the rows with an entry in that slot climb. So a classifier's cost does
// not grow with its number of classes.
#include "oob/importance_gain.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

namespace gapforest::oob {
namespace {

using model::RowLeaves;

// The result has a column only for the features that some split reads.
struct Columns {
  explicit Columns(const model::Forest& forest) : of_feature(forest.n_features) {
    for (const FeatureId feature : split_features(forest)) of_feature[feature] = count++;
  }

  std::uint32_t count = 0;
  std::vector<std::uint32_t> of_feature;
};

// The way up from a node: all that a climb reads there, kept together.
struct Edge {
  // What this edge adds to dot(credit, residual), for a row with an entry of 1 in the current slot:
  // dot(value(node) - value(parent), unit vector of the slot - offset). See Residuals.
  double step;
  NodeId parent;
  // Of the parent's feature. Unused in a tree with oblique splits.
  std::uint32_t column;
};

// An OOB row on its way from its leaf to the root.
struct Climber {
  // The row's weight times its entry in the current slot.
  double factor;
  NodeId node;
  RowId fold;
};

struct LeafValue {
  NodeId leaf;
  double value;
};

// Adds trees to the result of `gain_sums`. One for each thread, since it owns scratch space.
class GainAdder {
 public:
  GainAdder(const model::Forest& forest, const RowLeaves& leaves, const Residuals& residuals,
            const Folds& folds, const Columns& columns, Tasks& tasks)
      : forest_(&forest),
        leaves_(leaves),
        residuals_(&residuals),
        folds_(&folds),
        columns_(&columns),
        tasks_(&tasks),
        leaves_of_slot_(forest.outputs.n_slots()) {}

  void operator()(std::size_t tree, double* sums) {
    tree_ = &(*forest_)[tree];
    cells_ = leaves_.of_tree(tree);
    if (tree_->nodes.size() == 1) return;
    weigh_leaves();
    prepare_nodes();
    const std::size_t n_slots = leaves_of_slot_.size();
    const auto sums_row = [&](std::size_t row) { return sums + (row * columns_->count); };
    // The rows of `sums` are the folds, then the slots, then the drift; see gain_sums.
    for (std::size_t slot = 0; slot < n_slots; ++slot) {
      enter_slot(slot, sums_row(folds_->count + slot));
      const Span<Climber> climbers = find_climbers(slot);
      add_drifts(climbers, sums_row(folds_->count + n_slots));
      climb(climbers, sums);
      if (slot + 1 < n_slots) leave_slot(slot);
    }
  }

 private:
  // Enough independent loads to hide their latency, and few enough to stay in L1.
  static constexpr std::size_t kClimbersAtOnce = 512;

  // Sets `oob_weights_` of the leaves.
  void weigh_leaves() {
    oob_weights_.assign(tree_->nodes.size(), 0);
    for (std::size_t row = 0; row < leaves_.n_rows; ++row) {
      const NodeId leaf = RowLeaves::leaf(cells_[row]);
      require(leaf < oob_weights_.size(), "The leaf samples name a node that the tree lacks.");
      // A product, because a branch here could not be predicted.
      const auto is_out = static_cast<double>(!RowLeaves::in_bag(cells_[row]));
      oob_weights_[leaf] += is_out * folds_->weights[row];
    }
  }

  // Fills what holds for all slots. The edges get the steps of a slot that no leaf predicts.
  void prepare_nodes() {
    const std::size_t n_nodes = tree_->nodes.size();
    const std::vector<NodeId> parents = model::node_parents(*tree_);
    edges_.resize(n_nodes);
    offsets_.assign(n_nodes, 0);
    values_.assign(n_nodes, 0);
    factors_.assign(n_nodes, 0);
    is_listed_.assign(n_nodes, 0);
    splits_.clear();
    for (std::vector<LeafValue>& each : leaves_of_slot_) each.clear();
    // Children come after their parent, so a backward pass meets them first.
    for (auto id = static_cast<NodeId>(n_nodes); id-- > 0;) {
      const model::Node& node = tree_->nodes[id];
      edges_[id].parent = parents[id];
      if (node.is_leaf()) {
        tree_->for_each_value(node, [&](Slot slot, double value) {
          leaves_of_slot_[slot].push_back({id, value});
          offsets_[id] += residuals_->offset[slot] * value;
        });
        continue;
      }
      oob_weights_[id] = oob_weights_[node.left] + oob_weights_[node.left + 1];
      offsets_[id] = mean_of_children(offsets_, node);
      set_steps_below(id);
      if (tree_->projections.empty()) {
        edges_[node.left].column = edges_[node.left + 1].column =
            columns_->of_feature[node.feature];
      }
    }
    tasks_->checkpoint(n_nodes);
  }

  // Gives the nodes their values and steps in `slot`, and adds its weighted credits to `credits`.
  void enter_slot(std::size_t slot, double* credits) {
    for (const auto& [leaf, value] : leaves_of_slot_[slot]) {
      values_[leaf] = value;
      list_ancestors(leaf);
    }
    std::for_each(splits_.rbegin(), splits_.rend(), [&](NodeId id) {
      const model::Node& split = tree_->nodes[id];
      values_[id] = mean_of_children(values_, split);
      set_steps_below(id);
      const auto credit = [&](NodeId child) {
        return oob_weights_[child] * (values_[child] - values_[id]);
      };
      add_to_features(split, credit(split.left) + credit(split.left + 1), credits);
    });
    tasks_->checkpoint(splits_.size());
  }

  // Undoes `enter_slot`.
  void leave_slot(std::size_t slot) {
    for (const LeafValue& each : leaves_of_slot_[slot]) values_[each.leaf] = 0;
    std::for_each(splits_.rbegin(), splits_.rend(), [&](NodeId id) {
      values_[id] = 0;
      is_listed_[id] = 0;
      set_steps_below(id);
    });
    splits_.clear();
  }

  // Appends to `splits_` those ancestors of `leaf` that it lacks, from the top down.
  void list_ancestors(NodeId leaf) {
    const auto n_before = static_cast<std::ptrdiff_t>(splits_.size());
    // The root is its own parent, which ends the loop.
    for (NodeId id = edges_[leaf].parent; is_listed_[id] == 0; id = edges_[id].parent) {
      is_listed_[id] = 1;
      splits_.push_back(id);
    }
    std::reverse(splits_.begin() + n_before, splits_.end());
  }

  [[nodiscard]] double mean_of_children(const std::vector<double>& by_node,
                                        const model::Node& split) const {
    const NodeId left = split.left;
    const double left_share =
        tree_->weights[left] / (tree_->weights[left] + tree_->weights[left + 1]);
    // In this form, children of equal value give a step of exactly 0.
    return by_node[left + 1] + (left_share * (by_node[left] - by_node[left + 1]));
  }

  void set_steps_below(NodeId split) {
    const NodeId left = tree_->nodes[split].left;
    for (const NodeId child : {left, left + 1}) {
      edges_[child].step = (values_[child] - values_[split]) - (offsets_[child] - offsets_[split]);
    }
  }

  // Divides `amount` equally among the features that the split reads.
  void add_to_features(const model::Node& split, double amount, double* by_column) const {
    double n_read = 0;
    tree_->for_each_feature(split, [&](FeatureId /*feature*/) { ++n_read; });
    tree_->for_each_feature(split, [&](FeatureId feature) {
      by_column[columns_->of_feature[feature]] += amount / n_read;
    });
  }

  // The OOB rows that have an entry in `slot`, at their leaves.
  Span<Climber> find_climbers(std::size_t slot) {
    const SparseMatrix& entries = residuals_->entries;
    climbers_.resize(entries.offsets[slot + 1] - entries.offsets[slot]);
    Climber* climbers = climbers_.data();
    std::size_t count = 0;
    for (auto entry = entries.offsets[slot]; entry < entries.offsets[slot + 1]; ++entry) {
      const RowId row = entries.columns[entry];
      const RowLeaves::Cell cell = cells_[row];
      const double factor = folds_->weights[row] * entries.values[entry];
      climbers[count] = {factor, RowLeaves::leaf(cell), folds_->fold_of[row]};
      count += static_cast<std::size_t>(!RowLeaves::in_bag(cell));
    }
    return {climbers, count};
  }

  // All rows that pass a split share its drift, so their factors are summed on the way up.
  void add_drifts(Span<Climber> climbers, double* drifts) {
    for (const Climber& climber : climbers) {
      factors_[climber.node] += climber.factor;
      list_ancestors(climber.node);
    }
    std::for_each(splits_.rbegin(), splits_.rend(), [&](NodeId id) {
      const model::Node& split = tree_->nodes[id];
      const NodeId left = split.left;
      factors_[id] = std::exchange(factors_[left], 0) + std::exchange(factors_[left + 1], 0);
      if (oob_weights_[id] == 0) return;
      const double weighted_steps = (oob_weights_[left] * edges_[left].step) +
                                    (oob_weights_[left + 1] * edges_[left + 1].step);
      add_to_features(split, factors_[id] / oob_weights_[id] * weighted_steps, drifts);
    });
    tasks_->checkpoint(climbers.size + splits_.size());
  }

  // Adds every step of every climber's path to the sums of its fold.
  void climb(Span<Climber> climbers, double* sums) {
    const auto add_to_column = [](Edge edge, double amount, double* by_column) {
      by_column[edge.column] += amount;
    };
    const auto add_to_projection = [&](Edge edge, double amount, double* by_column) {
      add_to_features(tree_->nodes[edge.parent], amount, by_column);
    };
    const Blocks blocks{climbers.size, kClimbersAtOnce};
    for (std::size_t block = 0; block < blocks.count(); ++block) {
      Span<Climber> active{&climbers[blocks.begin(block)], blocks.end(block) - blocks.begin(block)};
      while (active.size > 0) {
        tasks_->checkpoint(active.size);
        active.size = tree_->projections.empty() ? climb_one_edge(active, sums, add_to_column)
                                                 : climb_one_edge(active, sums, add_to_projection);
      }
    }
  }

  // Moves each climber up. Keeps those still below the root at the front, and returns how many.
  template <class Add>
  std::size_t climb_one_edge(Span<Climber> climbers, double* sums, Add add) {
    const Edge* edges = edges_.data();
    const std::size_t n_columns = columns_->count;
    // A loop of its own, so that these cache misses overlap instead of waiting behind the stores.
    for (std::size_t i = 0; i < climbers.size; ++i) taken_[i] = edges[climbers[i].node];
    std::size_t n_kept = 0;
    for (std::size_t i = 0; i < climbers.size; ++i) {
      const Edge edge = taken_[i];
      const Climber climber = climbers[i];
      add(edge, climber.factor * edge.step, sums + (climber.fold * n_columns));
      climbers[n_kept] = {climber.factor, edge.parent, climber.fold};
      n_kept += static_cast<std::size_t>(edge.parent != 0);
    }
    return n_kept;
  }

  const model::Forest* forest_;
  RowLeaves leaves_;
  const Residuals* residuals_;
  const Folds* folds_;
  const Columns* columns_;
  Tasks* tasks_;

  // The current tree, and its leaf samples.
  const model::Tree* tree_ = nullptr;
  const RowLeaves::Cell* cells_ = nullptr;
  std::vector<std::vector<LeafValue>> leaves_of_slot_;
  // By node: its edge, the weight of the OOB rows that reach it, and dot(value, offset).
  std::vector<Edge> edges_;
  std::vector<double> oob_weights_;
  std::vector<double> offsets_;

  // By node, its value in the current slot.
  std::vector<double> values_;
  // By node, the summed factors of the climbers below it. Zero between uses, except at the root.
  std::vector<double> factors_;
  // Parents first, the splits above the current slot's leaves and climbers; and by node, whether it
  // is one of them.
  std::vector<NodeId> splits_;
  std::vector<std::uint8_t> is_listed_;

  std::vector<Climber> climbers_;
  // By active climber, the edge that it is taking.
  std::array<Edge, kClimbersAtOnce> taken_{};
};

}  // namespace

std::vector<FeatureId> split_features(const model::Forest& forest) {
  std::vector<std::uint8_t> is_read(forest.n_features);
  std::vector<FeatureId> features;
  for (const auto& tree : forest.trees) {
    if (features.size() == forest.n_features) break;
    for (const model::Node& node : tree->nodes) {
      if (node.is_leaf()) continue;
      tree->for_each_feature(node, [&](FeatureId feature) {
        if (is_read[feature] == 0) features.push_back(feature);
        is_read[feature] = 1;
      });
    }
  }
  std::sort(features.begin(), features.end());
  return features;
}

std::vector<double> gain_sums(const model::Forest& forest, const RowLeaves& leaves,
                              const Residuals& residuals, const Folds& folds,
                              const Execution& execution) {
  const std::size_t n_slots = forest.outputs.n_slots();
  require(leaves.n_trees == forest.size() && residuals.entries.n_rows == n_slots &&
              residuals.entries.n_columns == leaves.n_rows && residuals.offset.size() == n_slots,
          "The forest was not trained on this data.");
  validate(folds, leaves.n_rows);
  const Columns columns(forest);
  return sum_over_trees(
      forest.size(), leaves.n_rows, (folds.count + n_slots + 1) * columns.count, execution,
      [&](Tasks& tasks) { return GainAdder(forest, leaves, residuals, folds, columns, tasks); });
}

}  // namespace gapforest::oob
