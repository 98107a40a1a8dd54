// Permutation importance, without predicting each row again for each feature.
//
//   donor   the OOB row from which a row takes the shuffled features. A tree shuffles once, so a
//           row has the same donor for every group of features.
//   detour  the path of a row that has taken one group from its donor, from the first split at
//           which that sends it the other way
//
// A row without a detour stays in its leaf, so only detours are walked. A row has at most one for
// each group that its path reads, so the work grows with the depth of the trees, not with the
// number of features.
//
// Rows are taken in the order of their leaves. Neighbours then share most of their path, which is
// kept from one to the next, and their detours meet nodes that are still in the cache.
#include "oob/importance_permutation.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/prefetch.hpp"
#include "base/random.hpp"
#include "predict/walk/interleave.hpp"

namespace gapforest::oob {
namespace {

// Prefetches the first and last cells of a row, which covers all of a narrow one.
template <class T>
void prefetch_row(const DenseMatrix<T>& matrix, RowId row) {
  const T* first = matrix.data + (row * matrix.row_stride);
  prefetch_line(first);
  prefetch_line(first + (static_cast<std::ptrdiff_t>(matrix.n_columns - 1) * matrix.column_stride));
}

void prefetch_row(const SparseMatrix& matrix, RowId row) {
  prefetch_line(matrix.columns + matrix.offsets[row]);
}

struct OobRow {
  RowId row;
  RowId donor;
  NodeId leaf;
};

// A split on a row's own path. An oblique split has one for each shuffled feature that it reads.
struct PathSplit {
  model::Node split;
  // The child that the row goes to when nothing is shuffled.
  NodeId own_child;
  FeatureId group;
};

// The splits from the root to a leaf. Moving to another leaf keeps the part that both paths share.
class Path {
 public:
  Path(const model::Tree& tree, const std::vector<FeatureId>& group_of)
      : tree_(&tree), group_of_(&group_of), parents_(model::node_parents(tree)) {}

  const std::vector<PathSplit>& move_to(NodeId leaf) {
    // Climbs from the leaf until it meets the old path. Node numbers rise along a path, so an old
    // node with a higher number than the climber's cannot be its ancestor, and is dropped.
    new_nodes_.clear();
    NodeId node = leaf;
    while (node != 0) {
      while (!nodes_.empty() && nodes_.back() > node) nodes_.pop_back();
      if (!nodes_.empty() && nodes_.back() == node) break;
      new_nodes_.push_back(node);
      node = parents_[node];
    }
    if (node == 0) nodes_.clear();
    while (!splits_.empty() && splits_.back().own_child > node) splits_.pop_back();
    std::for_each(new_nodes_.rbegin(), new_nodes_.rend(), [&](NodeId child) { descend(child); });
    return splits_;
  }

 private:
  void descend(NodeId child) {
    const model::Node& split = tree_->nodes[parents_[child]];
    nodes_.push_back(child);
    tree_->for_each_feature(split, [&](FeatureId feature) {
      const FeatureId group = (*group_of_)[feature];
      if (group >= 0) splits_.push_back({split, child, group});
    });
  }

  const model::Tree* tree_;
  const std::vector<FeatureId>* group_of_;
  std::vector<NodeId> parents_;
  // The nodes of the path from the top down, without the root.
  std::vector<NodeId> nodes_;
  // Scratch space: the nodes that `move_to` has climbed.
  std::vector<NodeId> new_nodes_;
  std::vector<PathSplit> splits_;
};

struct Detour {
  RowId row;
  RowId donor;
  FeatureId group;
  // The first node that is off the row's own path.
  NodeId start;
};

// What a detour adds to its row's loss.
struct LossChange {
  double rise;
  FeatureId group;
};

// The part of an array that belongs to one row.
struct Range {
  std::size_t begin;
  std::size_t end;
};

// Measures one tree after another. One for each thread, since it owns scratch space. View is one of
// the types of Matrix.
template <class View>
class Shuffler {
 public:
  Shuffler(const View& features, const Targets& targets, const Folds& folds,
           const PermutationOptions& options, Tasks& tasks)
      : features_(features),
        folds_(&folds),
        options_(&options),
        n_outputs_(targets.outputs.count()),
        tasks_(&tasks),
        loss_(options.scoring, targets, options.residual_scale),
        last_diverted_(options.n_groups) {}

  // Adds the tree's drops in score to `by_group`, and to `by_fold`, which is folds x groups.
  void measure(const model::Tree& tree, const model::RowLeaves::Cell* cells, Rng rng,
               double* by_group, double* by_fold) {
    // Bounds the memory of the changes, and is enough to find neighbours in the tree.
    constexpr std::size_t kRowsAtOnce = 1U << 16U;

    const double total_weight = list_oob_rows(cells);
    if (rows_.empty()) return;
    draw_donors(total_weight, rng);
    loss_.set_rows(rows_, folds_->weights);
    std::fill(last_diverted_.begin(), last_diverted_.end(), -1);

    Path path(tree, options_->group_of);
    const Blocks blocks{rows_.size(), kRowsAtOnce};
    for (std::size_t block = 0; block < blocks.count(); ++block) {
      sort_by_leaf(tree, cells, blocks.begin(block), blocks.end(block));
      if (tree.has_only_thresholds()) {
        find_changes<predict::Splits::thresholds_with_missing>(tree, path);
      } else {
        find_changes<predict::Splits::any>(tree, path);
      }
      add_changes(total_weight * static_cast<double>(n_outputs_), by_group, by_fold);
    }
  }

 private:
  // Fills rows_, and returns their total weight.
  double list_oob_rows(const model::RowLeaves::Cell* cells) {
    const std::vector<double>& weights = folds_->weights;
    rows_.resize(features_.n_rows);
    std::size_t count = 0;
    for (std::size_t row = 0; row < features_.n_rows; ++row) {
      rows_[count] = static_cast<RowId>(row);
      count += static_cast<std::size_t>(!model::RowLeaves::in_bag(cells[row])) *
               static_cast<std::size_t>(weights[row] > 0);
    }
    rows_.resize(count);
    return std::accumulate(rows_.begin(), rows_.end(), 0.0,
                           [&](double sum, RowId row) { return sum + weights[row]; });
  }

  // Rows donate in proportion to their weights, so that a shuffled feature keeps its weighted
  // distribution. This is systematic resampling: with equal weights, each row donates once.
  void draw_donors(double total_weight, Rng rng) {
    const double spacing = total_weight / static_cast<double>(rows_.size());
    donors_.resize(rows_.size());
    std::size_t source = 0;
    double reached = folds_->weights[rows_[0]];
    for (std::size_t i = 0; i < donors_.size(); ++i) {
      const double point = (static_cast<double>(i) + 0.5) * spacing;
      while (reached <= point && source + 1 < rows_.size()) {
        reached += folds_->weights[rows_[++source]];
      }
      donors_[i] = rows_[source];
    }
    rng.shuffle_front(Span<RowId>{donors_.data(), donors_.size()}, donors_.size());
  }

  // Goes in the order of the rows, so that the sums do not depend on how nodes are numbered.
  void add_changes(double divisor, double* by_group, double* by_fold) const {
    for (const std::uint32_t place : places_) {
      const RowId row = sorted_[place].row;
      const double share = folds_->weights[row] / divisor;
      double* own_fold = by_fold + (folds_->fold_of[row] * options_->n_groups);
      for (std::size_t i = changes_of_[place].begin; i < changes_of_[place].end; ++i) {
        by_group[changes_[i].group] += share * changes_[i].rise;
        own_fold[changes_[i].group] += share * changes_[i].rise;
      }
    }
  }

  // Fills sorted_ and places_ from rows_[begin .. end), by a counting sort. Leaves with nearby
  // numbers share a bucket, so that there are no more buckets than rows.
  void sort_by_leaf(const model::Tree& tree, const model::RowLeaves::Cell* cells, std::size_t begin,
                    std::size_t end) {
    const auto shift = static_cast<unsigned>(bit_width(tree.nodes.size() / (end - begin)));
    next_place_.assign((tree.nodes.size() >> shift) + 2, 0);
    for (std::size_t i = begin; i < end; ++i) {
      ++next_place_[(model::RowLeaves::leaf(cells[rows_[i]]) >> shift) + 1];
    }
    std::partial_sum(next_place_.begin(), next_place_.end(), next_place_.begin());
    sorted_.resize(end - begin);
    places_.resize(end - begin);
    for (std::size_t i = begin; i < end; ++i) {
      const NodeId leaf = model::RowLeaves::leaf(cells[rows_[i]]);
      places_[i - begin] = next_place_[leaf >> shift]++;
      sorted_[places_[i - begin]] = {rows_[i], donors_[i], leaf};
    }
  }

  // Fills changes_ and changes_of_. Detours are collected from many rows, and then walked together.
  template <predict::Splits kSplits>
  void find_changes(const model::Tree& tree, Path& path) {
    // The rows of this many detours stay in cache until they are walked.
    constexpr std::size_t kDetoursAtOnce = 1024;
    // Far enough ahead to cover a read from main memory.
    constexpr std::size_t kRowsAhead = 4;

    changes_.clear();
    detours_of_.resize(sorted_.size());
    changes_of_.resize(sorted_.size());
    std::size_t n_scored = 0;
    for (std::size_t i = 0; i < sorted_.size(); ++i) {
      const OobRow& coming = sorted_[std::min(i + kRowsAhead, sorted_.size() - 1)];
      prefetch_row(features_, coming.row);
      prefetch_row(features_, coming.donor);
      detours_of_[i].begin = n_detours_;
      find_detours<kSplits>(tree, path.move_to(sorted_[i].leaf), sorted_[i]);
      detours_of_[i].end = n_detours_;
      if (n_detours_ < kDetoursAtOnce && i + 1 < sorted_.size()) continue;
      walk_detours<kSplits>(tree);
      for (; n_scored <= i; ++n_scored) {
        changes_of_[n_scored] = score_detours(tree, sorted_[n_scored], detours_of_[n_scored]);
      }
      n_detours_ = 0;
    }
  }

  // Where `node` sends the detour's row, with the detour's group taken from the donor.
  template <predict::Splits kSplits>
  static NodeId child(const model::Tree& tree, const model::Node& node, const View& features,
                      const FeatureId* group_of, const Detour& detour) {
    return predict::child_of<kSplits>(tree, node, [&](FeatureId feature) -> double {
      // Arithmetic, because a branch here could not be predicted.
      const auto is_shuffled = static_cast<RowId>(group_of[feature] == detour.group);
      return features.at(detour.row + (is_shuffled * (detour.donor - detour.row)), feature);
    });
  }

  // Appends the row's detours: for each group, the first split that it turns the other way.
  template <predict::Splits kSplits>
  void find_detours(const model::Tree& tree, const std::vector<PathSplit>& splits, OobRow oob_row) {
    tasks_->checkpoint(splits.size() + 1);
    std::size_t count = n_detours_;
    if (detours_.size() < count + splits.size()) detours_.resize(count + splits.size());
    const View features = features_;
    for (const PathSplit& on_path : splits) {
      Detour detour{oob_row.row, oob_row.donor, on_path.group, 0};
      if constexpr (kSplits == predict::Splits::any) {
        detour.start =
            child<kSplits>(tree, on_path.split, features, options_->group_of.data(), detour);
      } else {
        detour.start = predict::child_of<kSplits>(
            tree, on_path.split,
            [&](FeatureId feature) -> double { return features.at(oob_row.donor, feature); });
      }
      // Without branches: the detour is always written, and `count` passes it only if it is kept.
      RowId& diverted = last_diverted_[on_path.group];
      const auto is_first = static_cast<RowId>(detour.start != on_path.own_child) *
                            static_cast<RowId>(diverted != oob_row.row);
      diverted += is_first * (oob_row.row - diverted);
      detours_[count] = detour;
      count += is_first;
    }
    n_detours_ = count;
  }

  // Fills ends_.
  template <predict::Splits kSplits>
  void walk_detours(const model::Tree& tree) {
    const Detour* detours = detours_.data();
    ends_.resize(n_detours_);
    predict::walk_together(
        n_detours_,
        [=](std::size_t i) {
          return predict::Cursor{static_cast<std::uint32_t>(i), detours[i].start};
        },
        [nodes = tree.nodes.data()](std::uint32_t /*walk*/) { return nodes; },
        [&tree, detours, features = features_, group_of = options_->group_of.data()](
            std::uint32_t i, const model::Node& node) {
          return child<kSplits>(tree, node, features, group_of, detours[i]);
        },
        ends_.data(), *tasks_);
  }

  // Appends the row's changes, given its range of detours_, and returns their range of changes_.
  Range score_detours(const model::Tree& tree, OobRow oob_row, Range detours) {
    const double own_loss = loss_(tree, tree.nodes[oob_row.leaf], oob_row.row);
    const std::size_t begin = changes_.size();
    for (std::size_t i = detours.begin; i < detours.end; ++i) {
      const double rise = loss_(tree, tree.nodes[ends_[i]], oob_row.row) - own_loss;
      changes_.push_back({rise, detours_[i].group});
    }
    return {begin, changes_.size()};
  }

  View features_;
  const Folds* folds_;
  const PermutationOptions* options_;
  std::size_t n_outputs_;
  Tasks* tasks_;
  RowLoss loss_;
  // The tree's OOB rows of positive weight, rising, and their donors.
  std::vector<RowId> rows_;
  std::vector<RowId> donors_;
  // One block of those rows, sorted by leaf; and, in the order of rows_, the place of each there.
  std::vector<OobRow> sorted_;
  std::vector<std::uint32_t> places_;
  // By bucket of the counting sort, its next free place.
  std::vector<std::uint32_t> next_place_;
  // By group, the latest row that it has sent on a detour.
  std::vector<RowId> last_diverted_;
  // The first n_detours_ are in use; ends_ has their leaves.
  std::vector<Detour> detours_;
  std::size_t n_detours_ = 0;
  std::vector<NodeId> ends_;
  std::vector<LossChange> changes_;
  // By place in sorted_, the row's parts of detours_ and of changes_.
  std::vector<Range> detours_of_;
  std::vector<Range> changes_of_;
};

void validate(const PermutationOptions& options, const model::Forest& forest) {
  require(is_for_classes(options.scoring) == forest.outputs.is_classification,
          "The scoring does not suit the targets.");
  const auto is_valid = [&](FeatureId group) {
    return group == -1 || static_cast<std::size_t>(group) < options.n_groups;
  };
  require(options.group_of.size() == forest.n_features &&
              std::all_of(options.group_of.begin(), options.group_of.end(), is_valid),
          "Each feature needs the number of a group, or -1.");
}

// Not a generic lambda: for a std::function made inside one, Clang can leave symbols undefined.
template <class AnyShuffler>
AddTree make_adder(AnyShuffler shuffler, const model::Forest& forest,
                   const model::RowLeaves& leaves, const PermutationOptions& options,
                   ScoreDrops& drops) {
  return [&, own = std::move(shuffler)](std::size_t tree, double* by_fold) mutable {
    const Rng rng(derive_seed(options.seed, tree), Stream::permutation);
    double* by_group = drops.by_tree.data() + (tree * options.n_groups);
    own.measure(forest[tree], leaves.of_tree(tree), rng, by_group, by_fold);
  };
}

}  // namespace

ScoreDrops permutation_importances(const model::Forest& forest, const Matrix& features,
                                   const Targets& targets, const model::RowLeaves& leaves,
                                   const Folds& folds, const PermutationOptions& options,
                                   const Execution& execution) {
  const Shape shape = shape_of(features);
  require(shape.n_columns == forest.n_features && shape.n_rows == leaves.n_rows &&
              shape.n_rows == targets.n_rows && forest.outputs == targets.outputs,
          "The forest was not trained on this data.");
  validate(options, forest);
  validate(leaves, forest);
  validate(folds, leaves.n_rows);

  ScoreDrops drops{std::vector<double>(forest.size() * options.n_groups), {}};
  drops.by_fold = sum_over_trees(
      forest.size(), leaves.n_rows, folds.count * options.n_groups, execution, [&](Tasks& tasks) {
        const auto adder_for = [&](const auto& view) {
          return make_adder(Shuffler(view, targets, folds, options, tasks), forest, leaves, options,
                            drops);
        };
        return std::visit(adder_for, features);
      });
  return drops;
}

}  // namespace gapforest::oob
