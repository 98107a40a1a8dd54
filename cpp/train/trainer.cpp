#include "train/trainer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/random.hpp"
#include "data/encode.hpp"
#include "train/grower.hpp"

namespace gapforest::train {
namespace {

template <class T>
void drop_if_all_zero(std::vector<T>& by_feature, std::size_t n_features) {
  require(by_feature.empty() || by_feature.size() == n_features,
          "Options that go by feature need one entry for each.");
  if (std::none_of(by_feature.begin(), by_feature.end(), [](T entry) { return entry != T{}; })) {
    by_feature.clear();
  }
}

bool is_for_classes(split::Criterion criterion) {
  switch (criterion) {
    case split::Criterion::gini:
    case split::Criterion::entropy:
      return true;
    case split::Criterion::squared_error:
    case split::Criterion::absolute_error:
    case split::Criterion::poisson:
      break;
  }
  return false;
}

// Options that are given but idle are dropped, so that they cost nothing.
split::GrowOptions checked(split::GrowOptions options, const Outputs& outputs,
                           std::size_t n_features) {
  require(is_for_classes(options.criterion) == outputs.is_classification,
          "The criterion does not suit the targets.");
  require(
      options.min_samples_leaf > 0 && options.max_features > 0 && options.max_features_per_tree > 0,
      "Leaves need rows, and splits need features.");
  drop_if_all_zero(options.monotonic, n_features);
  drop_if_all_zero(options.categorical, n_features);
  if (options.monotonic.empty()) return options;

  require(outputs.count() == 1 && outputs.n_slots() <= 2,
          "Monotonic constraints need one target, with at most two classes.");
  require(options.splitter != split::Splitter::oblique,
          "Monotonic constraints cannot be combined with oblique splits.");
  for (std::size_t feature = 0; feature < n_features; ++feature) {
    require(options.sign_of(feature) == 0 || !options.is_categorical(feature),
            "A categorical feature cannot have a monotonic constraint.");
  }
  return options;
}

data::Need need_of(const split::Problem& problem) {
  switch (problem.options.splitter) {
    case split::Splitter::oblique:
      return data::Need::ranks_and_values;
    case split::Splitter::random:
      return data::Need::values;
    case split::Splitter::histogram:
      // Only a search that refines its winner can make up for merged ranks.
      return split::screens(problem) ? data::Need::short_ranks : data::Need::ranks;
    case split::Splitter::exact:
      break;
  }
  return data::Need::ranks;
}

// Only the screening search can do without the class and the real weight of each row.
bool can_be_lean(const split::Problem& problem) {
  return problem.is_grouped() && problem.has_whole_weights && split::screens(problem) &&
         problem.options.categorical.empty();
}

std::vector<RowId> class_ends(const Targets& targets, const std::vector<RowId>& rows) {
  std::vector<RowId> ends(targets.outputs.n_slots());
  for (const RowId row : rows) ++ends[targets.slot(row, 0)];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  return ends;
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

// Every row that any tree may draw: ranks must not depend on which trees are asked for.
std::vector<RowId> usable_rows(const model::Sampling& sampling, const Targets& targets) {
  require(sampling.n_rows() == targets.n_rows, "The weights and the targets differ in length.");
  const bool is_grouped = targets.outputs.is_classification && targets.outputs.count() == 1;
  return is_grouped ? grouped_by_class(sampling.positive_rows(), targets)
                    : sampling.positive_rows();
}

}  // namespace

// One tree while it grows.
struct Trainer::Sapling {
  explicit Sapling(const split::Problem& problem)
      : sample(problem), has_bounds(!problem.options.monotonic.empty()) {}

  void plant(std::uint64_t seed, const model::Bag& bag) {
    branch.plant(seed, sample.fill(bag), has_bounds);
    branch.shoots.push_back({0, 0, seed, kNaN});
  }

  void grow(Grower& grower) {
    // Few trees have more nodes than rows. Room costs nothing until it is written, but the arrays
    // that a growing tree leaves behind stay in memory.
    branch.reserve(branch.ranges[0].count);
    // NOLINTNEXTLINE(modernize-loop-convert): growing adds shoots.
    for (std::size_t i = 0; i < branch.shoots.size(); ++i) {
      grower.grow(sample, branch, branch.shoots[i]);
    }
  }

  split::Sample sample;
  bool has_bounds;
  Branch branch;
};

// Where the trees of one call go.
struct Trainer::Harvest {
  void take(std::size_t index, const split::Problem& problem, Sapling& sapling, Grower& grower) {
    Branch& branch = sapling.branch;
    grower.finish(sapling.sample, branch);
    // A copy has no spare capacity, and leaves the arrays to the thread's next tree. But a few huge
    // trees would then take twice their memory.
    constexpr std::size_t kHugeTree = 1U << 19U;
    const std::size_t n_nodes = branch.tree.nodes.size();
    const bool is_moved = index + n_threads >= trees.size() && n_nodes >= kHugeTree &&
                          2 * n_nodes >= branch.tree.nodes.capacity();
    forest.trees[index] = is_moved
                              ? std::make_shared<const model::Tree>(std::exchange(branch.tree, {}))
                              : std::make_shared<const model::Tree>(branch.tree);
    if (leaves.cells == nullptr) return;
    model::RowLeaves::Cell* cells = leaves.of_tree(index);
    std::fill_n(cells, leaves.n_rows, model::RowLeaves::kUnrouted);
    const RowId* source_rows = problem.table.source_rows.data;
    // Where a leaf's rows begin. Of the nodes that begin there, it is the last.
    std::vector<NodeId> starting(branch.ranges[0].count);
    for (NodeId id = 0; id < branch.ranges.size(); ++id) starting[branch.ranges[id].begin] = id;
    const RowId* rows = sapling.sample[branch.ranges[0]].rows;
    NodeId leaf = 0;
    for (std::size_t i = 0; i < starting.size(); ++i) {
      // Arithmetic, since a branch could not be predicted.
      leaf = starting[i] + (leaf * static_cast<NodeId>(starting[i] == 0));
      cells[source_rows[rows[i]]] = model::RowLeaves::pack(leaf, true);
    }
  }

  TreeRange trees;
  std::size_t n_threads;
  model::RowLeaves leaves;
  model::Forest forest;
};

Trainer::Trainer(const Matrix& features, Targets targets, model::Sampling sampling,
                 split::GrowOptions options, std::uint64_t seed, TreeRange trees,
                 const Execution& execution)
    : features_(features),
      targets_(std::move(targets)),
      sampling_(std::move(sampling)),
      options_(checked(std::move(options), targets_.outputs, shape_of(features).n_columns)),
      seed_(seed),
      trees_(trees),
      order_(usable_rows(sampling_, targets_), targets_.n_rows) {
  // A hundred trees with smaller bags than this encode about as many rows as there are.
  constexpr std::size_t kRowsByDraw = 64;
  // Sums of weights must fit an Amount; with few enough, scaled targets keep their precision too.
  constexpr double kMaxWholeWeight = 1U << 30U;
  constexpr double kMaxRepeats = 1U << 18U;
  require(shape_of(features).n_rows == targets_.n_rows,
          "The features and the targets differ in length.");
  require(trees_.first <= trees_.last, "The range of trees is reversed.");
  has_whole_weights_ = sampling_.has_whole_weights(kMaxWholeWeight);
  weights_are_repeats_ =
      sampling_.scheme() == model::Scheme::all_rows && sampling_.has_whole_weights(kMaxRepeats);
  if (sampling_.mean_rows_drawn() * kRowsByDraw > order_.rows.size()) {
    shared_ = make_problem(order_.rows, execution);
    // The problem has its own copy, and bags ask only for classes.
    if (!targets_.outputs.is_classification) targets_.values = std::vector<double>();
  }
}

split::Problem Trainer::make_problem(const std::vector<RowId>& rows,
                                     const Execution& execution) const {
  // With fewer trees, or more of the features at a split, a second copy does not repay its memory.
  constexpr std::size_t kManyTrees = 16;
  constexpr std::size_t kFeaturesPerDrawn = 4;
  const bool wants_column_copy =
      trees_.size() >= kManyTrees &&
      options_.max_features <= shape_of(features_).n_columns / kFeaturesPerDrawn;
  split::Problem problem;
  problem.options = options_;
  problem.kernels = &simd::chosen_kernels<split::Kernels>();
  problem.has_whole_weights = has_whole_weights_;
  problem.weights_are_repeats = weights_are_repeats_;
  problem.targets.outputs = targets_.outputs;
  if (can_be_lean(problem)) {
    problem.class_ends = class_ends(targets_, rows);
  } else {
    problem.targets = reordered(targets_, rows);
  }
  problem.table = data::encode(features_, {rows.data(), rows.size()}, need_of(problem),
                               wants_column_copy, options_.categorical, execution);
  if (options_.splitter == split::Splitter::oblique)
    problem.scales = split::standard_scales(problem, execution);
  return problem;
}

std::uint64_t Trainer::draw_bag(std::size_t tree, model::Bag& bag) const {
  const std::uint64_t seed = derive_seed(seed_, tree);
  sampling_.fill_bag(seed, targets_, order_, bag);
  return seed;
}

void Trainer::plant(Sapling& sapling, std::size_t tree) const {
  model::Bag bag;
  sapling.plant(draw_bag(tree, bag), bag);
}

model::Forest Trainer::grow(TreeRange trees, const model::RowLeaves& leaves,
                            const Execution& execution) const {
  require(trees_.first <= trees.first && trees.first <= trees.last && trees.last <= trees_.last,
          "The trainer was not prepared for these trees.");
  require(leaves.cells == nullptr ||
              (leaves.n_trees == trees.size() && leaves.n_rows == targets_.n_rows),
          "The leaf samples must be trees x rows.");
  const std::size_t n_features = shape_of(features_).n_columns;
  Harvest harvest{trees, execution.threads, leaves, {n_features, targets_.outputs, {}}};
  harvest.forest.trees.resize(trees.size());
  if (!shared_) {
    grow_on_own_tables(harvest, execution);
  } else if (trees.size() < execution.threads) {
    grow_together(harvest, *shared_, execution);
  } else {
    grow_apart(harvest, *shared_, execution);
  }
  return std::move(harvest.forest);
}

// Each thread takes whole trees.
void Trainer::grow_apart(Harvest& harvest, const split::Problem& problem,
                         const Execution& execution) const {
  parallel_for(execution, harvest.trees.size(), [&](Tasks& tasks) {
    Grower grower(problem, tasks);
    Sapling sapling(problem);
    while (const auto index = tasks.next()) {
      plant(sapling, harvest.trees.first + *index);
      sapling.grow(grower);
      harvest.take(*index, problem, sapling, grower);
    }
  });
}

// Each tree encodes its own bag.
void Trainer::grow_on_own_tables(Harvest& harvest, const Execution& execution) const {
  parallel_for(execution, harvest.trees.size(), [&](Tasks& tasks) {
    model::Bag bag;
    while (const auto index = tasks.next()) {
      const std::uint64_t seed = draw_bag(harvest.trees.first + *index, bag);
      std::vector<RowId> rows = bag.rows;
      for (RowId& row : rows) row = order_.rows[row];
      std::iota(bag.rows.begin(), bag.rows.end(), 0);
      const split::Problem problem = make_problem(rows, tasks.nested(1));
      Grower grower(problem, tasks);
      Sapling sapling(problem);
      sapling.plant(seed, bag);
      sapling.grow(grower);
      harvest.take(*index, problem, sapling, grower);
    }
  });
}

// The threads share the shoots of all trees, a generation at a time.
void Trainer::grow_together(Harvest& harvest, const split::Problem& problem,
                            const Execution& execution) const {
  struct Cutting {
    Sapling* sapling;
    Shoot shoot;
    Branch branch;
  };
  std::vector<Sapling> saplings;
  saplings.reserve(harvest.trees.size());
  for (std::size_t i = 0; i < harvest.trees.size(); ++i) saplings.emplace_back(problem);
  parallel_blocks(execution.quiet(), {saplings.size(), 1}, [&](std::size_t index, std::size_t) {
    plant(saplings[index], harvest.trees.first + index);
  });

  while (true) {
    std::vector<Cutting> cuttings;
    for (Sapling& sapling : saplings) {
      for (const Shoot& shoot : std::exchange(sapling.branch.shoots, {})) {
        cuttings.push_back({&sapling, shoot, {}});
        cuttings.back().branch.plant_cutting(sapling.branch, shoot.id);
      }
    }
    if (cuttings.empty()) break;
    // The largest first, so that the threads finish together.
    std::vector<Cutting*> queue(cuttings.size());
    std::iota(queue.begin(), queue.end(), cuttings.data());
    std::sort(queue.begin(), queue.end(), [](const Cutting* a, const Cutting* b) {
      return a->branch.ranges[0].count > b->branch.ranges[0].count;
    });
    parallel_for(execution.quiet(), queue.size(), [&](Tasks& tasks) {
      Grower grower(problem, tasks);
      while (const auto index = tasks.next()) {
        auto& [sapling, shoot, branch] = *queue[*index];
        grower.grow(sapling->sample, branch, {0, shoot.depth, shoot.seed, shoot.root_weight});
      }
    });
    for (const auto& [sapling, shoot, branch] : cuttings) sapling->branch.graft(shoot.id, branch);
  }

  parallel_for(execution, saplings.size(), [&](Tasks& tasks) {
    Grower grower(problem, tasks);
    while (const auto index = tasks.next()) harvest.take(*index, problem, saplings[*index], grower);
  });
}

}  // namespace gapforest::train
