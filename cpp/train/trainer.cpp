#include "train/trainer.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/code_path.hpp"
#include "base/random.hpp"
#include "split/splitters.hpp"
#include "train/forest_sink.hpp"
#include "train/grower.hpp"
#include "train/staggered.hpp"
#include "train/subtrees.hpp"

namespace gapforest::train {
namespace {

const CodePath kImplicitLabelsPath("train.implicit_labels");
const CodePath kOwnTablesPath("train.own_tables");

task::ResponseFormat choose_format(const Targets& targets, const model::Sampling& sampling,
                                   const GrowOptions& options) {
  require(sampling.n_rows() == targets.n_rows, "The weights and the targets differ in length.");
  task::ResponseFormat format =
      task::response_format(targets, options.criterion, options.survival, sampling);
  format.labels_are_implicit = split::allows_implicit_labels(options, format);
  if (format.labels_are_implicit) kImplicitLabelsPath.mark();
  return format;
}

std::vector<RowId> groups_by_row(const model::Sampling& sampling, const GrowOptions& options) {
  if (sampling.n_groups() == 0 || options.categorical.empty()) return {};
  std::vector<RowId> groups(sampling.n_rows());
  for (std::size_t group = 0; group < sampling.n_groups(); ++group) {
    for (const RowId row : sampling.rows_of_group(group)) groups[row] = static_cast<RowId>(group);
  }
  return groups;
}

}  // namespace

Trainer::Trainer(const Matrix& features, Targets targets, model::Sampling sampling,
                 GrowOptions options, std::uint64_t seed, const Execution& execution)
    : features_(features),
      targets_(std::move(targets)),
      sampling_(std::move(sampling)),
      options_(checked(std::move(options), targets_.outputs, shape_of(features).n_columns)),
      format_(choose_format(targets_, sampling_, options_)),
      seed_(seed),
      order_(task::order_rows(sampling_.positive_rows(), targets_, format_, options_.survival),
             targets_.n_rows),
      groups_(groups_by_row(sampling_, options_)) {
  // If a bag draws under one row in this many, a hundred trees that each encode their own bag do
  // about as much work as encoding all rows once.
  constexpr std::size_t kRowsPerDraw = 64;
  require(shape_of(features).n_rows == targets_.n_rows,
          "The features and the targets differ in length.");
  if (sampling_.mean_rows_drawn() * kRowsPerDraw > order_.rows.size()) {
    shared_set_ = encode(order_.rows, choose_access(execution.quiet()), execution);
    // The set has its own copy of the targets. Drawing a bag reads them only to balance classes.
    if (!format_.has_labels()) targets_.values = std::vector<double>();
  }
}

// By row, how many training rows it stands for: 0 or 1, unless weights are repeats.
std::vector<double> Trainer::row_counts() const {
  std::vector<double> counts(targets_.n_rows);
  if (format_.weights_are_repeats) {
    model::Bag bag;
    draw_bag(0, bag);
    for (std::size_t i = 0; i < bag.rows.size(); ++i)
      counts[order_.rows[bag.rows[i]]] = bag.weights[i];
  } else {
    for (const RowId row : order_.rows) counts[row] = 1;
  }
  return counts;
}

data::Access Trainer::choose_access(const Execution& execution) const {
  // A smaller bag is in the cache whichever way it is read.
  constexpr double kMinBag = 512;
  // A panel has all the rows of the table, which pays only if a bag draws a good share of them.
  constexpr double kMinShare = 0.25;
  const std::vector<double> counts = row_counts();
  const double n_rows = std::reduce(counts.begin(), counts.end());
  const double bag_size =
      format_.weights_are_repeats ? n_rows : static_cast<double>(sampling_.mean_rows_drawn());
  const bool grows_best_first = options_.max_leaf_nodes != split::kUnlimited;
  if (!grows_best_first && bag_size >= std::max(kMinBag, kMinShare * n_rows) &&
      split::grows_by_depth(features_, {counts.data(), counts.size()}, options_, format_,
                            execution)) {
    return data::Access::by_depth;
  }
  return data::Access::by_node;
}

TrainingSet Trainer::encode(const std::vector<RowId>& rows, data::Access access,
                            const Execution& execution) const {
  const Span<const RowId> span{rows.data(), rows.size()};
  TrainingSet set{
      &options_,
      task::select_targets(targets_, rows, format_, options_.survival),
      split::make_problem(features_, span, options_, format_, access, execution),
  };
  set.problem.groups = {groups_.data(), groups_.size()};
  return set;
}

void Trainer::draw_bag(std::size_t tree, model::Bag& bag) const {
  sampling_.fill_bag(derive_seed(seed_, tree), targets_, order_, bag);
}

void Trainer::start_tree(std::size_t tree, const model::Bag& bag, GrowingTree& growing) const {
  growing.builder.start_tree(derive_seed(seed_, tree), growing.sample.fill(bag),
                             !options_.monotonic.empty());
  growing.builder.first_draw = scramble(seed_) + (kDrawsPerTree * tree);
}

void Trainer::start_tree(std::size_t tree, GrowingTree& growing) const {
  model::Bag bag;
  draw_bag(tree, bag);
  start_tree(tree, bag, growing);
}

model::Forest Trainer::grow(TreeRange trees, const model::RowLeaves& leaves,
                            const Execution& execution) const {
  require(trees.first <= trees.last, "The range of trees is reversed.");
  require(leaves.cells == nullptr ||
              (leaves.n_trees == trees.size() && leaves.n_rows == targets_.n_rows),
          "The leaf samples must be trees x rows.");
  model::Forest forest{shape_of(features_).n_columns, format_.outputs, {}};
  forest.trees.resize(trees.size());
  ForestSink sink(std::move(forest), leaves, execution.threads);
  if (!shared_set_) {
    kOwnTablesPath.mark();
    grow_on_own_tables(trees, sink, execution);
  } else if (shared_set_->problem.draws_by_depth()) {
    const auto start = [&](std::size_t index, GrowingTree& growing) {
      start_tree(trees.first + index, growing);
    };
    grow_staggered_trees(*shared_set_, trees.size(), start, sink, execution);
  } else if (trees.size() < execution.threads) {
    grow_shared_trees(*shared_set_, trees, sink, execution);
  } else {
    grow_whole_trees(*shared_set_, trees, sink, execution);
  }
  return sink.take_forest();
}

// The usual way: each thread takes one tree after another.
void Trainer::grow_whole_trees(const TrainingSet& set, TreeRange trees, ForestSink& sink,
                               const Execution& execution) const {
  parallel_for(execution, trees.size(), [&](Tasks& tasks) {
    Grower grower(set, tasks);
    GrowingTree growing{Sample(set.targets), {}};
    while (const auto index = tasks.next()) {
      start_tree(trees.first + *index, growing);
      grower.grow_pending(growing);
      grower.finish(growing);
      sink.add(*index, growing, set.problem.table);
    }
  });
}

// All trees grow at once, and the threads share their subtrees.
void Trainer::grow_shared_trees(const TrainingSet& set, TreeRange trees, ForestSink& sink,
                                const Execution& execution) const {
  std::vector<GrowingTree> growing;
  growing.reserve(trees.size());
  for (std::size_t i = 0; i < trees.size(); ++i) growing.push_back({Sample(set.targets), {}});
  parallel_blocks(execution.quiet(), {trees.size(), 1}, [&](std::size_t index, std::size_t) {
    start_tree(trees.first + index, growing[index]);
  });
  grow_subtrees_in_parallel(set, growing, execution.quiet());
  parallel_for(execution, trees.size(), [&](Tasks& tasks) {
    Grower grower(set, tasks);
    while (const auto index = tasks.next()) {
      grower.finish(growing[*index]);
      sink.add(*index, growing[*index], set.problem.table);
    }
  });
}

// Each tree encodes just the rows of its bag.
void Trainer::grow_on_own_tables(TreeRange trees, ForestSink& sink,
                                 const Execution& execution) const {
  parallel_for(execution, trees.size(), [&](Tasks& tasks) {
    model::Bag bag;
    while (const auto index = tasks.next()) {
      draw_bag(trees.first + *index, bag);
      std::vector<RowId> rows = bag.rows;
      for (RowId& row : rows) row = order_.rows[row];
      // In a table of its own, the bag's rows are numbered from 0.
      std::iota(bag.rows.begin(), bag.rows.end(), 0);
      const TrainingSet set = encode(rows, data::Access::by_node, tasks.nested(1));
      Grower grower(set, tasks);
      GrowingTree growing{Sample(set.targets), {}};
      start_tree(trees.first + *index, bag, growing);
      grower.grow_pending(growing);
      grower.finish(growing);
      sink.add(*index, growing, set.problem.table);
    }
  });
}

}  // namespace gapforest::train
