// Each tree shuffles its out-of-bag rows once, which gives every row a donor. Shuffling a group of
// features then means that each row takes those features from its donor.
//
// That moves a row only if a split on its path reads the group and sends the donor's values the
// other way. The first such split starts a detour, and only detours are walked. So the work grows
// with the depth of the trees, not with the number of features.
//
// Rows are taken in the order of their leaves: neighbours then share most of their path, which is
// kept from one to the next, and their detours meet nodes that are still in the cache.
#include "oob/importance_permutation.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/random.hpp"
#include "predict/decision_paths.hpp"
#include "predict/walk.hpp"

namespace gapforest::oob {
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

// Asks for both ends of a row, which is all of a narrow one.
template <class T>
void prefetch_row(const DenseMatrix<T>& matrix, RowId row) {
  const T* first = matrix.data + (row * matrix.row_stride);
  __builtin_prefetch(first);
  __builtin_prefetch(first +
                     (static_cast<std::ptrdiff_t>(matrix.n_columns - 1) * matrix.column_stride));
}

void prefetch_row(const SparseMatrix& matrix, RowId row) {
  __builtin_prefetch(matrix.columns + matrix.offsets[row]);
}

// An out-of-bag row.
struct Guest {
  RowId row;
  RowId donor;
  NodeId leaf;
};

// A split on a path, once for each shuffled feature that it reads.
struct Fork {
  model::Node split;
  NodeId own_child;
  FeatureId group;
};

// The forks from the root down to one leaf after another.
class Path {
 public:
  Path(const model::Tree& tree, const std::vector<FeatureId>& group_of)
      : tree_(&tree), group_of_(&group_of), parents_(predict::node_parents(tree)) {}

  const std::vector<Fork>& to(NodeId leaf) {
    // Children come after their parents, so the later of two nodes is never above the other.
    new_nodes_.clear();
    NodeId node = leaf;
    while (node != 0) {
      while (!nodes_.empty() && nodes_.back() > node) nodes_.pop_back();
      if (!nodes_.empty() && nodes_.back() == node) break;
      new_nodes_.push_back(node);
      node = parents_[node];
    }
    if (node == 0) nodes_.clear();
    while (!forks_.empty() && forks_.back().own_child > node) forks_.pop_back();
    std::for_each(new_nodes_.rbegin(), new_nodes_.rend(), [&](NodeId child) { descend(child); });
    return forks_;
  }

 private:
  void descend(NodeId child) {
    const model::Node& split = tree_->nodes[parents_[child]];
    nodes_.push_back(child);
    tree_->for_each_feature(split, [&](FeatureId feature) {
      const FeatureId group = (*group_of_)[feature];
      if (group >= 0) forks_.push_back({split, child, group});
    });
  }

  const model::Tree* tree_;
  const std::vector<FeatureId>* group_of_;
  std::vector<NodeId> parents_;
  // The path without its root, rising.
  std::vector<NodeId> nodes_;
  std::vector<NodeId> new_nodes_;
  std::vector<Fork> forks_;
};

// A row with one group taken from its donor, and the node at which it has left its own path.
struct Detour {
  RowId row;
  RowId donor;
  FeatureId group;
  NodeId start;
};

// What a detour adds to its row's loss.
struct Change {
  double rise;
  FeatureId group;
};

// Where a row's changes lie.
struct Changes {
  std::size_t begin;
  std::size_t end;
};

// One thread's scratch space. View is one of the types of Matrix.
template <class View>
class Shuffler {
 public:
  Shuffler(const View& features, const Targets& targets, const Shuffles& shuffles, Tasks& tasks)
      : features_(features),
        shuffles_(&shuffles),
        n_outputs_(targets.outputs.count()),
        tasks_(&tasks),
        loss_(shuffles.scoring, targets),
        last_diverted_(shuffles.n_groups) {}

  // Fills `drops`, by group.
  template <predict::Splits kSplits>
  void measure(const model::Tree& tree, const model::RowLeaves::Cell* cells, Rng rng,
               double* drops) {
    // Bounds the memory of the changes, and is enough to find neighbours in the tree.
    constexpr std::size_t kRowsAtOnce = 1U << 16U;

    std::fill_n(drops, shuffles_->n_groups, 0.0);
    rows_.resize(features_.n_rows);
    std::size_t n_rows = 0;
    for (std::size_t row = 0; row < features_.n_rows; ++row) {
      rows_[n_rows] = static_cast<RowId>(row);
      n_rows += static_cast<std::size_t>(!model::RowLeaves::in_bag(cells[row]));
    }
    if (n_rows == 0) return;
    rows_.resize(n_rows);
    donors_ = rows_;
    rng.shuffle_front(Span<RowId>{donors_.data(), n_rows}, n_rows);
    loss_.prepare(rows_);
    std::fill(last_diverted_.begin(), last_diverted_.end(), -1);

    Path path(tree, shuffles_->group_of);
    const Blocks blocks{n_rows, kRowsAtOnce};
    for (std::size_t block = 0; block < blocks.count(); ++block) {
      sort_by_leaf(tree, cells, blocks.begin(block), blocks.end(block));
      find_changes<kSplits>(tree, path);
      // In the order of the rows, so that the sums do not depend on how nodes are numbered.
      for (const std::uint32_t place : places_) {
        for (std::size_t i = changes_of_[place].begin; i < changes_of_[place].end; ++i) {
          drops[changes_[i].group] += changes_[i].rise;
        }
      }
    }
    const auto n_cells = static_cast<double>(n_rows * n_outputs_);
    for (double& drop : Span<double>{drops, shuffles_->n_groups}) drop /= n_cells;
  }

 private:
  // Fills guests_ and places_. Leaves with numbers close together count as one.
  void sort_by_leaf(const model::Tree& tree, const model::RowLeaves::Cell* cells, std::size_t begin,
                    std::size_t end) {
    const auto shift = static_cast<unsigned>(bit_width(tree.nodes.size() / (end - begin)));
    next_place_.assign((tree.nodes.size() >> shift) + 2, 0);
    for (std::size_t i = begin; i < end; ++i) {
      ++next_place_[(model::RowLeaves::leaf(cells[rows_[i]]) >> shift) + 1];
    }
    std::partial_sum(next_place_.begin(), next_place_.end(), next_place_.begin());
    guests_.resize(end - begin);
    places_.resize(end - begin);
    for (std::size_t i = begin; i < end; ++i) {
      const NodeId leaf = model::RowLeaves::leaf(cells[rows_[i]]);
      places_[i - begin] = next_place_[leaf >> shift]++;
      guests_[places_[i - begin]] = {rows_[i], donors_[i], leaf};
    }
  }

  // Fills changes_ and changes_of_.
  template <predict::Splits kSplits>
  void find_changes(const model::Tree& tree, Path& path) {
    // The rows of this many detours stay in cache until they are walked.
    constexpr std::size_t kDetoursAtOnce = 1024;
    // Far enough ahead to cover a read from main memory.
    constexpr std::size_t kRowsAhead = 4;

    changes_.clear();
    changes_of_.resize(guests_.size());
    std::size_t first = 0;
    for (std::size_t i = 0; i < guests_.size(); ++i) {
      const Guest& coming = guests_[std::min(i + kRowsAhead, guests_.size() - 1)];
      prefetch_row(features_, coming.row);
      prefetch_row(features_, coming.donor);
      changes_of_[i].begin = n_detours_;
      find_detours<kSplits>(tree, path.to(guests_[i].leaf), guests_[i]);
      changes_of_[i].end = n_detours_;
      if (n_detours_ < kDetoursAtOnce && i + 1 < guests_.size()) continue;
      walk_detours<kSplits>(tree);
      for (; first <= i; ++first) weigh_detours(tree, guests_[first], changes_of_[first]);
      n_detours_ = 0;
    }
  }

  template <predict::Splits kSplits>
  static NodeId child(const model::Tree& tree, const model::Node& node, const View& features,
                      const FeatureId* group_of, const Detour& detour) {
    return predict::child_of<kSplits>(tree, node, [&](FeatureId feature) {
      // Arithmetic, because a branch here could not be predicted.
      const auto is_shuffled = static_cast<RowId>(group_of[feature] == detour.group);
      return cell_of(features, detour.row + (is_shuffled * (detour.donor - detour.row)), feature);
    });
  }

  template <predict::Splits kSplits>
  void find_detours(const model::Tree& tree, const std::vector<Fork>& forks, Guest guest) {
    tasks_->checkpoint(forks.size() + 1);
    std::size_t count = n_detours_;
    if (detours_.size() < count + forks.size()) detours_.resize(count + forks.size());
    const View features = features_;
    for (const Fork& fork : forks) {
      Detour detour{guest.row, guest.donor, fork.group, 0};
      if constexpr (kSplits == predict::Splits::any) {
        detour.start =
            child<kSplits>(tree, fork.split, features, shuffles_->group_of.data(), detour);
      } else {
        detour.start = predict::child_of<kSplits>(tree, fork.split, [&](FeatureId feature) {
          return cell_of(features, guest.donor, feature);
        });
      }
      RowId& diverted = last_diverted_[fork.group];
      const auto is_first = static_cast<RowId>(detour.start != fork.own_child) *
                            static_cast<RowId>(diverted != guest.row);
      diverted += is_first * (guest.row - diverted);
      detours_[count] = detour;
      count += is_first;
    }
    n_detours_ = count;
  }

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
        [&tree, detours, features = features_, group_of = shuffles_->group_of.data()](
            std::uint32_t i, const model::Node& node) {
          return child<kSplits>(tree, node, features, group_of, detours[i]);
        },
        ends_.data(), *tasks_);
  }

  // `range` comes in as the row's detours, and goes out as its changes.
  void weigh_detours(const model::Tree& tree, Guest guest, Changes& range) {
    const double own_loss = loss_(tree, tree.nodes[guest.leaf], guest.row);
    const std::size_t begin = changes_.size();
    for (std::size_t i = range.begin; i < range.end; ++i) {
      const double rise = loss_(tree, tree.nodes[ends_[i]], guest.row) - own_loss;
      changes_.push_back({rise, detours_[i].group});
    }
    range = {begin, changes_.size()};
  }

  View features_;
  const Shuffles* shuffles_;
  std::size_t n_outputs_;
  Tasks* tasks_;
  RowLoss loss_;
  // The out-of-bag rows, rising, and their donors.
  std::vector<RowId> rows_;
  std::vector<RowId> donors_;
  // One block of those rows by leaf, and where each of them went.
  std::vector<Guest> guests_;
  std::vector<std::uint32_t> places_;
  std::vector<std::uint32_t> next_place_;
  // By group, the latest row that it has sent on a detour.
  std::vector<RowId> last_diverted_;
  // The first n_detours_ are in use; ends_ has their leaves.
  std::vector<Detour> detours_;
  std::size_t n_detours_ = 0;
  std::vector<NodeId> ends_;
  // By guest.
  std::vector<Changes> changes_of_;
  std::vector<Change> changes_;
};

void validate(const Shuffles& shuffles, const model::Forest& forest) {
  require(is_for_classes(shuffles.scoring) == forest.outputs.is_classification,
          "The scoring does not suit the targets.");
  const auto is_valid = [&](FeatureId group) {
    return group == -1 || static_cast<std::size_t>(group) < shuffles.n_groups;
  };
  require(shuffles.group_of.size() == forest.n_features &&
              std::all_of(shuffles.group_of.begin(), shuffles.group_of.end(), is_valid),
          "Each feature needs the number of a group, or -1.");
}

}  // namespace

void permutation_importances(const model::Forest& forest, const Matrix& features,
                             const Targets& targets, const model::RowLeaves& leaves,
                             const Shuffles& shuffles, const Execution& execution, double* drops) {
  const Shape shape = shape_of(features);
  require(shape.n_columns == forest.n_features && shape.n_rows == leaves.n_rows &&
              shape.n_rows == targets.n_rows && forest.outputs == targets.outputs,
          "The forest was not trained on this data.");
  validate(shuffles, forest);
  validate(leaves, forest);
  const auto measure_trees = [&](const auto& view, Tasks& tasks) {
    Shuffler shuffler(view, targets, shuffles, tasks);
    while (const auto t = tasks.next()) {
      const model::Tree& tree = forest[*t];
      const Rng rng(derive_seed(shuffles.seed, *t), Stream::permutation);
      double* own = drops + (*t * shuffles.n_groups);
      if (tree.has_only_thresholds()) {
        shuffler.template measure<predict::Splits::thresholds_with_missing>(
            tree, leaves.of_tree(*t), rng, own);
      } else {
        shuffler.template measure<predict::Splits::any>(tree, leaves.of_tree(*t), rng, own);
      }
    }
  };
  parallel_for(execution, forest.size(), [&](Tasks& tasks) {
    std::visit([&](const auto& view) { measure_trees(view, tasks); }, features);
  });
}

}  // namespace gapforest::oob
