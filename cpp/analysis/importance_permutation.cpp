// Each tree shuffles its out-of-bag rows once, which gives every row a donor. Shuffling a feature
// then means that each row takes that feature from its donor.
//
// That moves a row only if a split on its path reads the feature and sends the donor's value the
// other way. The first such split starts a detour, and only detours are walked. So the work grows
// with the depth of the trees, not with the number of features.
#include "analysis/importance_permutation.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/random.hpp"
#include "predict/decision_paths.hpp"
#include "predict/walk.hpp"

namespace gapforest {
namespace {

template <class T>
double cell_of(const DenseMatrix<T>& matrix, RowId row, FeatureId feature) {
  return matrix.at(row, feature);
}

double cell_of(const SparseMatrix& matrix, RowId row, FeatureId feature) {
  const FeatureId* last = matrix.columns + matrix.offsets[row + 1];
  const FeatureId* found = std::lower_bound(matrix.columns + matrix.offsets[row], last, feature);
  return found != last && *found == feature ? matrix.values[found - matrix.columns] : 0;
}

// A row with one feature replaced, and the node at which it has left its own path.
struct Detour {
  RowId row;
  FeatureId feature;
  double value;
  NodeId start;
};

// One thread's scratch space. View is one of the types of Matrix.
template <class View>
class Shuffler {
 public:
  Shuffler(const View& features, const Targets& targets, Tasks& tasks)
      : features_(features),
        targets_(&targets),
        tasks_(&tasks),
        prediction_(targets.outputs.count()),
        last_diverted_(features.n_columns) {}

  // Fills `rises`, by feature.
  template <Splits kSplits>
  void measure(const Tree& tree, const RowLeaves::Cell* cells, Rng rng, double* rises) {
    // The rows of this many detours stay in cache until they are walked.
    constexpr std::size_t kDetoursAtOnce = 1024;

    std::vector<RowId> rows;
    for (std::size_t row = 0; row < features_.n_rows; ++row) {
      if (!RowLeaves::in_bag(cells[row])) rows.push_back(static_cast<RowId>(row));
    }
    std::vector<RowId> donors = rows;
    rng.shuffle_front(Span<RowId>{donors.data(), donors.size()}, donors.size());
    const std::vector<NodeId> parents = node_parents(tree);
    std::fill(last_diverted_.begin(), last_diverted_.end(), -1);
    std::fill_n(rises, features_.n_columns, 0.0);
    if (rows.empty()) return;

    for (std::size_t i = 0; i < rows.size(); ++i) {
      find_detours<kSplits>(tree, parents, RowLeaves::leaf(cells[rows[i]]), rows[i], donors[i]);
      if (detours_.size() < kDetoursAtOnce && i + 1 < rows.size()) continue;
      walk_detours<kSplits>(tree);
      add_rises(tree, cells, rises);
      detours_.clear();
    }
    const auto n_cells = static_cast<double>(rows.size() * targets_->outputs.count());
    for (double& rise : Span<double>{rises, features_.n_columns}) rise /= n_cells;
  }

 private:
  template <Splits kSplits>
  [[nodiscard]] NodeId child(const Tree& tree, const Node& node, const Detour& detour) const {
    return child_of<kSplits>(tree, node, [&](FeatureId feature) {
      return feature == detour.feature ? detour.value : cell_of(features_, detour.row, feature);
    });
  }

  template <Splits kSplits>
  void find_detours(const Tree& tree, const std::vector<NodeId>& parents, NodeId leaf, RowId row,
                    RowId donor) {
    // All the donor's values are read before any is tested, so that their cache misses overlap.
    candidates_.clear();
    for (NodeId node = leaf; node != 0; node = parents[node]) {
      tree.for_each_feature(tree.nodes[parents[node]], [&](FeatureId feature) {
        candidates_.push_back({row, feature, cell_of(features_, donor, feature), node});
      });
    }
    tasks_->checkpoint(candidates_.size() + 1);
    std::size_t count = detours_.size();
    detours_.resize(count + candidates_.size());
    for (auto candidate = candidates_.rbegin(); candidate != candidates_.rend(); ++candidate) {
      Detour detour = *candidate;
      const NodeId own_child = detour.start;
      detour.start = child<kSplits>(tree, tree.nodes[parents[own_child]], detour);
      RowId& diverted = last_diverted_[detour.feature];
      const auto is_first =
          static_cast<RowId>(detour.start != own_child) * static_cast<RowId>(diverted != row);
      diverted += is_first * (row - diverted);
      detours_[count] = detour;
      count += is_first;
    }
    detours_.resize(count);
  }

  template <Splits kSplits>
  void walk_detours(const Tree& tree) {
    const Detour* detours = detours_.data();
    ends_.resize(detours_.size());
    walk_together(
        detours_.size(),
        [=](std::size_t i) { return Cursor{static_cast<std::uint32_t>(i), detours[i].start}; },
        [nodes = tree.nodes.data()](std::uint32_t /*walk*/) { return nodes; },
        [&](std::uint32_t i, const Node& node) { return child<kSplits>(tree, node, detours[i]); },
        ends_.data(), *tasks_);
  }

  void add_rises(const Tree& tree, const RowLeaves::Cell* cells, double* rises) {
    RowId row = -1;
    double own_loss = 0;
    for (std::size_t i = 0; i < detours_.size(); ++i) {
      if (detours_[i].row != row) {
        row = detours_[i].row;
        own_loss = loss(tree, RowLeaves::leaf(cells[row]), row);
      }
      rises[detours_[i].feature] += loss(tree, ends_[i], row) - own_loss;
    }
  }

  // Summed over outputs.
  double loss(const Tree& tree, NodeId leaf, RowId row) {
    const Outputs& outputs = targets_->outputs;
    if (outputs.is_classification) {
      std::size_t n_wrong = outputs.count();
      std::size_t output = 0;
      tree.for_each_vote(tree.nodes[leaf], outputs, [&](Slot slot, double /*vote*/) {
        n_wrong -= static_cast<std::size_t>(slot == targets_->slot(row, output++));
      });
      return static_cast<double>(n_wrong);
    }
    tree.for_each_value(tree.nodes[leaf],
                        [&](Slot slot, double value) { prediction_[slot] = value; });
    double total = 0;
    for (std::size_t output = 0; output < outputs.count(); ++output) {
      const double residual = std::exchange(prediction_[output], 0) - targets_->value(row, output);
      total += residual * residual;
    }
    return total;
  }

  View features_;
  const Targets* targets_;
  Tasks* tasks_;
  // By output; zero between uses.
  std::vector<double> prediction_;
  // By feature, the latest row that it has sent on a detour.
  std::vector<RowId> last_diverted_;
  // One for each feature read on a row's path, from the leaf up; `start` is the row's own child.
  std::vector<Detour> candidates_;
  std::vector<Detour> detours_;
  // By detour, its leaf.
  std::vector<NodeId> ends_;
};

}  // namespace

void permutation_importances(const Forest& forest, const Matrix& features, const Targets& targets,
                             const RowLeaves& leaves, std::uint64_t seed,
                             const Execution& execution, double* rises) {
  const Shape shape = shape_of(features);
  require(shape.n_columns == forest.n_features && shape.n_rows == leaves.n_rows &&
              shape.n_rows == targets.n_rows && forest.outputs == targets.outputs,
          "The forest was not trained on this data.");
  validate(leaves, forest);
  const auto measure_trees = [&](const auto& view, Tasks& tasks) {
    Shuffler shuffler(view, targets, tasks);
    while (const auto t = tasks.next()) {
      const Tree& tree = forest[*t];
      const Rng rng(derive_seed(seed, *t), Stream::permutation);
      double* own = rises + (*t * shape.n_columns);
      if (tree.has_only_thresholds()) {
        shuffler.template measure<Splits::thresholds_with_missing>(tree, leaves.of_tree(*t), rng,
                                                                   own);
      } else {
        shuffler.template measure<Splits::any>(tree, leaves.of_tree(*t), rng, own);
      }
    }
  };
  parallel_for(execution, forest.size(), [&](Tasks& tasks) {
    std::visit([&](const auto& view) { measure_trees(view, tasks); }, features);
  });
}

}  // namespace gapforest
