#include "train/trainer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/random.hpp"
#include "train/grower.hpp"

namespace gapforest {
namespace {

template <class T>
void drop_if_all_zero(std::vector<T>& by_feature, std::size_t n_features) {
  require(by_feature.empty() || by_feature.size() == n_features,
          "Options that go by feature need one entry for each.");
  if (std::none_of(by_feature.begin(), by_feature.end(), [](T entry) { return entry != T{}; })) {
    by_feature.clear();
  }
}

// Options that are given but idle are dropped, so that they cost nothing.
GrowOptions checked(GrowOptions options, const Outputs& outputs, std::size_t n_features) {
  const bool is_for_classes =
      options.criterion == Criterion::gini || options.criterion == Criterion::entropy;
  require(is_for_classes == outputs.is_classification, "The criterion does not suit the targets.");
  require(
      options.min_samples_leaf > 0 && options.max_features > 0 && options.max_features_per_tree > 0,
      "Leaves need rows, and splits need features.");
  drop_if_all_zero(options.monotonic, n_features);
  drop_if_all_zero(options.categorical, n_features);
  if (options.monotonic.empty()) return options;

  require(outputs.count() == 1 && outputs.n_slots() <= 2,
          "Monotonic constraints need one target, with at most two classes.");
  require(options.splitter != Splitter::oblique,
          "Monotonic constraints cannot be combined with oblique splits.");
  for (std::size_t feature = 0; feature < n_features; ++feature) {
    require(options.sign_of(feature) == 0 || !options.is_categorical(feature),
            "A categorical feature cannot have a monotonic constraint.");
  }
  return options;
}

void require_levels(const Problem& problem) {
  for (std::size_t feature = 0; feature < problem.options.categorical.size(); ++feature) {
    if (!problem.options.is_categorical(feature)) continue;
    const Column& column = problem.table.columns[feature];
    for (Code code = 1; code < static_cast<Code>(column.n_codes()); ++code) {
      const double level = column.value(code);
      require(level >= 0 && level < kMaxLevels && level == std::floor(level),
              "A categorical feature must hold level numbers.");
    }
  }
}

Targets reordered(const Targets& targets, const std::vector<RowId>& rows) {
  Targets result{targets.outputs, rows.size(), {}};
  result.values.reserve(rows.size() * targets.outputs.count());
  for (const RowId row : rows) {
    for (std::size_t output = 0; output < targets.outputs.count(); ++output) {
      result.values.push_back(targets.value(row, output));
    }
  }
  return result;
}

std::vector<RowId> grouped_by_class(const std::vector<RowId>& rows, const Targets& targets) {
  std::vector<std::size_t> next(targets.outputs.n_slots() + 1);
  for (const RowId row : rows) ++next[targets.slot(row, 0) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<RowId> grouped(rows.size());
  for (const RowId row : rows) grouped[next[targets.slot(row, 0)]++] = row;
  return grouped;
}

}  // namespace

Trainer::Trainer(const Matrix& features, Targets targets, Sampling sampling, GrowOptions options,
                 std::uint64_t seed, TreeRange trees, const Execution& execution)
    : targets_(std::move(targets)),
      sampling_(std::move(sampling)),
      seed_(seed),
      trees_(trees),
      order_(table_rows(options), targets_.n_rows) {
  // Sums of weights must fit an Amount; with few enough, scaled targets keep their precision too.
  constexpr double kMaxWholeWeight = 1U << 30U;
  constexpr double kMaxRepeats = 1U << 18U;
  const auto [n_rows, n_features] = shape_of(features);
  require(n_rows == targets_.n_rows, "The features and the targets differ in length.");
  problem_.options = checked(std::move(options), targets_.outputs, n_features);
  problem_.kernels = &chosen_kernels<Kernels>();
  problem_.targets = reordered(targets_, order_.rows);
  problem_.has_whole_weights = sampling_.has_whole_weights(kMaxWholeWeight);
  problem_.weights_are_repeats =
      sampling_.scheme() == Scheme::all_rows && sampling_.has_whole_weights(kMaxRepeats);
  problem_.table = encode(features, order_.rows, execution);
  require_levels(problem_);
  if (problem_.options.splitter == Splitter::oblique) {
    problem_.scales = standard_scales(problem_, execution);
  }
}

std::vector<RowId> Trainer::table_rows(const GrowOptions& options) const {
  require(sampling_.n_rows() == targets_.n_rows, "The weights and the targets differ in length.");
  require(trees_.first <= trees_.last, "The range of trees is reversed.");
  std::vector<RowId> rows;
  // Random cuts depend on values alone. Other searches see the ranks, which must therefore be the
  // same whichever trees are asked for.
  if (options.splitter == Splitter::random) {
    std::vector<std::uint64_t> seeds;
    for (std::size_t tree = trees_.first; tree < trees_.last; ++tree) {
      seeds.push_back(derive_seed(seed_, tree));
    }
    rows = sampling_.reachable_rows(seeds);
  } else {
    rows = sampling_.positive_rows();
  }
  const bool is_grouped = targets_.outputs.is_classification && targets_.outputs.count() == 1;
  return is_grouped ? grouped_by_class(rows, targets_) : rows;
}

Forest Trainer::grow(TreeRange trees, const RowLeaves& leaves, const Execution& execution) const {
  require(trees_.first <= trees.first && trees.first <= trees.last && trees.last <= trees_.last,
          "The trainer was not prepared for these trees.");
  const bool keeps_leaves = leaves.cells != nullptr;
  require(!keeps_leaves || (leaves.n_trees == trees.size() && leaves.n_rows == targets_.n_rows),
          "The leaf samples must be trees x rows.");
  Forest forest{problem_.table.columns.size(), targets_.outputs, {}};
  forest.trees.resize(trees.size());

  parallel_for(execution, trees.size(), [&](Tasks& tasks) {
    Grower grower(problem_, tasks);
    Bag bag;
    while (const auto index = tasks.next()) {
      const std::uint64_t seed = derive_seed(seed_, trees.first + *index);
      sampling_.fill_bag(seed, targets_, order_, bag);
      forest.trees[*index] = std::make_shared<const Tree>(grower.grow(seed, bag));
      if (!keeps_leaves) continue;
      RowLeaves::Cell* cells = leaves.of_tree(*index);
      std::fill_n(cells, leaves.n_rows, RowLeaves::kUnrouted);
      grower.for_each_row(forest[*index], [&](RowId row, NodeId leaf) {
        cells[order_.rows[row]] = RowLeaves::pack(leaf, true);
      });
    }
  });
  return forest;
}

}  // namespace gapforest
