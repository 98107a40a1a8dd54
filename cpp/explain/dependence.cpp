// The loops around GridWalk, and what becomes of the leaves that it finds.
#include "explain/dependence.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <set>

#include "base/parallel_sum.hpp"
#include "explain/grid_walk.hpp"
#include "predict/predict.hpp"

namespace gapforest::explain {
namespace {

// The more rows a walk takes, the more of them share the cost of visiting a node. Beyond this many,
// they no longer stay in the cache.
constexpr std::size_t kBlockRows = 1U << 14U;
// Individual curves are also written to, so a block has about this many values: 4 MB.
constexpr std::size_t kBlockValues = 1U << 19U;
constexpr std::size_t kMinBlockRows = 64;

// What all threads share.
struct Job {
  const model::Forest* forest;
  Grid grid;
  std::size_t n_rows;
  bool hard_voting;
  bool has_missing;

  template <class Use>
  void for_each_contribution(const model::Tree& tree, const model::Node& leaf, Use use) const {
    predict::for_each_contribution(tree, leaf, forest->outputs, hard_voting, use);
  }

  // Adds `value` to the cells of `region`, and returns how many they are.
  std::size_t add(double value, const Region& region, double* cells) const {
    const Members points = region[1];
    const bool are_consecutive = points[points.size - 1] - points[0] + 1 == points.size;
    for (const std::size_t line : region[0]) {
      double* const sums = cells + (line * grid.n_points(1));
      if (are_consecutive) {
        for (double& sum : Span<double>{sums + points[0], points.size}) sum += value;
      } else {
        for (const std::size_t point : points) sums[point] += value;
      }
    }
    return region[0].size * points.size;
  }
};

// Throws if a value is infinite.
bool has_missing_values(const Matrix& features, const Execution& execution) {
  const Shape shape = shape_of(features);
  std::atomic<bool> found{false};
  const Blocks blocks{shape.n_rows, std::max(kMinBlockRows, kBlockValues / shape.n_columns)};
  parallel_blocks(execution.quiet(), blocks, [&](std::size_t begin, std::size_t end) {
    bool has_nan = false;
    const auto check = [&](std::size_t, std::size_t, double value) {
      require(!std::isinf(value), kInfiniteFeature);
      has_nan = has_nan || std::isnan(value);
    };
    std::visit([&](const auto& view) { view.for_each_cell(begin, end, check); }, features);
    if (has_nan) found = true;
  });
  return found;
}

Job make_job(const model::Forest& forest, const Matrix& features, const std::vector<Axis>& axes,
             bool hard_voting, const Execution& execution) {
  const Shape shape = shape_of(features);
  require(shape.n_columns == forest.n_features, "X and the forest differ in their features.");
  require(shape.n_rows > 0 && shape.n_rows <= kMaxRows, "X has no rows, or too many.");
  require(!hard_voting || forest.outputs.is_classification, "Only classifiers can vote.");
  count_cells(forest, axes);
  const bool has_missing = has_missing_values(features, execution);
  return {&forest, Grid(axes, forest.n_features), shape.n_rows, hard_voting, has_missing};
}

// Sums over rows. Leaves that share a region are added up first, and spread over its cells once.
class AverageSink {
 public:
  AverageSink(const Job& job, Tasks& tasks)
      : job_(&job), tasks_(&tasks), pending_(job.forest->outputs.n_slots()) {}

  // `sums` is slots x cells.
  void start(const model::Tree& tree, double* sums) {
    tree_ = &tree;
    sums_ = sums;
  }

  void reach(const model::Node& leaf, Members rows, const Region& /*region*/) {
    job_->for_each_contribution(*tree_, leaf, [&](Slot slot, double value) {
      if (pending_[slot] == 0) pending_slots_.push_back(slot);
      pending_[slot] += value * static_cast<double>(rows.size);
    });
  }

  void leave(const Region& region) {
    for (const std::size_t slot : pending_slots_) {
      if (pending_[slot] == 0) continue;
      tasks_->checkpoint(job_->add(pending_[slot], region, sums_ + (slot * job_->grid.n_cells())));
      pending_[slot] = 0;
    }
    pending_slots_.clear();
  }

 private:
  const Job* job_;
  Tasks* tasks_;
  const model::Tree* tree_ = nullptr;
  double* sums_ = nullptr;
  // By slot, what has not been spread yet; and the slots in which that may not be zero.
  std::vector<double> pending_;
  std::vector<Slot> pending_slots_;
};

// Keeps the rows apart. Each row and cell reaches one leaf of a tree, so sums run in tree order.
struct IndividualSink {
  const Job* job;
  Tasks* tasks;
  const model::Tree* tree;
  double* values;

  [[nodiscard]] double* cells_of(std::size_t slot, std::size_t row) const {
    return values + (((slot * job->n_rows) + row) * job->grid.n_cells());
  }

  void reach(const model::Node& leaf, Members rows, const Region& region) const {
    job->for_each_contribution(*tree, leaf, [&](Slot slot, double value) {
      for (const std::size_t row : rows) {
        tasks->checkpoint(job->add(value, region, cells_of(slot, row)));
      }
    });
  }

  static void leave(const Region& /*region*/) {}

  // Calls change(value) for all the values of rows begin .. end - 1.
  template <class Change>
  void for_each_value(std::size_t begin, std::size_t end, Change change) const {
    for (std::size_t slot = 0; slot < job->forest->outputs.n_slots(); ++slot) {
      std::for_each(cells_of(slot, begin), cells_of(slot, end), change);
      tasks->checkpoint((end - begin) * job->grid.n_cells());
    }
  }
};

template <class View>
std::vector<double> sum_over_rows(const Job& job, const View& view, const Execution& execution) {
  const model::Forest& forest = *job.forest;
  const Blocks blocks{job.n_rows, divide_up(job.n_rows, divide_up(job.n_rows, kBlockRows))};
  const auto make_adder = [&](Tasks& tasks) -> AddPart {
    return [&, walk = GridWalk<View>(view, job.has_missing, job.grid, tasks),
            sink = AverageSink(job, tasks)](std::size_t part, double* sums) mutable {
      const model::Tree& tree = forest[part % forest.size()];
      const std::size_t block = part / forest.size();
      sink.start(tree, sums);
      walk.run(tree, blocks.begin(block), blocks.end(block), sink);
    };
  };
  return parallel_sum(execution, blocks.count() * forest.size(),
                      forest.outputs.n_slots() * job.grid.n_cells(), make_adder);
}

template <class View>
void fill_rows(const Job& job, const View& view, const Execution& execution, double* values) {
  const model::Forest& forest = *job.forest;
  const std::size_t fitting = kBlockValues / (forest.outputs.n_slots() * job.grid.n_cells());
  const std::size_t length = std::clamp(fitting, kMinBlockRows, kBlockRows);
  const Blocks blocks{job.n_rows, std::min(length, divide_up(job.n_rows, execution.threads))};
  const auto n_trees = static_cast<double>(forest.size());
  parallel_for(execution, blocks.count(), [&](Tasks& tasks) {
    GridWalk<View> walk(view, job.has_missing, job.grid, tasks);
    IndividualSink sink{&job, &tasks, nullptr, values};
    while (const auto block = tasks.next()) {
      const std::size_t begin = blocks.begin(*block);
      const std::size_t end = blocks.end(*block);
      sink.for_each_value(begin, end, [](double& value) { value = 0; });
      for (const auto& tree : forest.trees) {
        sink.tree = tree.get();
        walk.run(*tree, begin, end, sink);
      }
      sink.for_each_value(begin, end, [n_trees](double& value) { value /= n_trees; });
    }
  });
}

}  // namespace

std::size_t count_cells(const model::Forest& forest, const std::vector<Axis>& axes) {
  require(!axes.empty() && axes.size() <= Grid::kAxes, "A grid has one axis or two.");
  std::set<FeatureId> seen;
  std::size_t n_cells = 1;
  for (const Axis& axis : axes) {
    require(!axis.columns.empty() && !axis.values.empty() &&
                axis.values.size() % axis.columns.size() == 0,
            "An axis needs a value for each of its columns and points.");
    for (const FeatureId column : axis.columns) {
      require(column >= 0 && static_cast<std::size_t>(column) < forest.n_features &&
                  seen.insert(column).second,
              "The axes must set distinct columns of the forest.");
    }
    require(axis.n_points() <= std::numeric_limits<std::uint32_t>::max() / n_cells,
            "The grid has too many cells.");
    n_cells *= axis.n_points();
  }
  return n_cells;
}

std::vector<double> average_dependence(const model::Forest& forest, const Matrix& features,
                                       const std::vector<Axis>& axes, bool hard_voting,
                                       const Execution& execution) {
  const Job job = make_job(forest, features, axes, hard_voting, execution);
  std::vector<double> sums =
      std::visit([&](const auto& view) { return sum_over_rows(job, view, execution); }, features);
  for (double& sum : sums) sum /= static_cast<double>(job.n_rows * forest.size());
  return sums;
}

void individual_dependence(const model::Forest& forest, const Matrix& features,
                           const std::vector<Axis>& axes, bool hard_voting,
                           const Execution& execution, double* values) {
  const Job job = make_job(forest, features, axes, hard_voting, execution);
  std::visit([&](const auto& view) { fill_rows(job, view, execution, values); }, features);
}

}  // namespace gapforest::explain
