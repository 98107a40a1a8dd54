// A query adds each step of each of its leaves to the first asked time that the step affects, and
// then takes running sums. So it costs its leaves' steps plus the times, and never their product.
#include "predict/curves.hpp"

#include <algorithm>
#include <numeric>

#include "task/survival.hpp"

namespace gapforest::predict {

using model::RowLeaves;

// One for each thread, since it owns scratch space.
class LeafCurves::Builder {
 public:
  Builder(Curve curve, const model::Sampling& sampling, const Targets& stages,
          const model::RowOrder& order)
      : curve_(curve), sampling_(&sampling), targets_(&stages), order_(&order) {}

  Steps build(const model::Tree& tree, const RowLeaves::Cell* cells) {
    sampling_->fill_bag(tree.seed, *targets_, *order_, bag_);
    sort_by_leaf(tree.nodes.size(), cells);
    Steps steps{{0}, {}, {}};
    steps.offsets.reserve(tree.nodes.size() + 1);
    std::size_t begin = 0;
    for (const std::size_t end : ends_) {
      add_leaf(begin, end - begin, steps);
      steps.offsets.push_back(static_cast<std::uint32_t>(steps.times.size()));
      begin = end;
    }
    steps.times.shrink_to_fit();
    steps.values.shrink_to_fit();
    return steps;
  }

 private:
  // A stable counting sort, so each leaf's rows stay latest first.
  void sort_by_leaf(std::size_t n_nodes, const RowLeaves::Cell* cells) {
    const auto leaf_of = [&](RowId number) { return RowLeaves::leaf(cells[order_->rows[number]]); };
    ends_.assign(n_nodes, 0);
    for (const RowId number : bag_.rows) ++ends_[leaf_of(number)];
    std::exclusive_scan(ends_.begin(), ends_.end(), ends_.begin(), std::size_t{0});
    const std::size_t count = bag_.rows.size();
    stages_.resize(count);
    weights_.resize(count);
    hazards_.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t place = ends_[leaf_of(bag_.rows[i])]++;
      stages_[place] = targets_->values[order_->rows[bag_.rows[i]]];
      weights_[place] = bag_.weights[i];
    }
  }

  void add_leaf(std::size_t begin, std::size_t count, Steps& steps) {
    const double* stages = stages_.data() + begin;
    task::hazard_steps(stages, weights_.data() + begin, count, hazards_.data());
    double value = 0;
    for (std::size_t i = count; i-- > 0;) {
      if (hazards_[i] == 0) continue;
      value += curve_ == Curve::hazard ? hazards_[i] : hazards_[i] * (1 - value);
      steps.times.push_back(task::last_event_time(stages[i]));
      steps.values.push_back(value);
    }
  }

  Curve curve_;
  const model::Sampling* sampling_;
  const Targets* targets_;
  const model::RowOrder* order_;
  model::Bag bag_;
  // The bag, by leaf; and by node, the end of its rows there.
  std::vector<double> stages_;
  std::vector<double> weights_;
  std::vector<std::size_t> ends_;
  std::vector<double> hazards_;
};

// The times that are asked for.
class LeafCurves::Grid {
 public:
  Grid(Span<const std::int32_t> times, std::size_t n_event_times)
      : times_(times), column_of_(n_event_times + 1, static_cast<std::uint32_t>(times.size)) {
    require(times.size <= kMaxRows && std::is_sorted(times.begin(), times.end()) &&
                (times.size == 0 || (times[0] >= 0 && static_cast<std::size_t>(
                                                          times[times.size - 1]) <= n_event_times)),
            "The times must be rising counts of event times.");
    std::int32_t next = 0;
    for (std::uint32_t column = 0; column < times.size; ++column) {
      for (; next <= times[column]; ++next) column_of_[next] = column;
    }
  }

  // Adds to each column of `rises` what the leaf's curve has gained since the column before.
  void add_rises(const Steps& steps, NodeId leaf, double* rises) const {
    const std::int32_t* first = steps.times.data();
    const std::int32_t* end = first + steps.offsets[leaf + 1];
    double reached = 0;
    for (const std::int32_t* next = first + steps.offsets[leaf]; next != end;) {
      const std::uint32_t column = column_of_[*next++];
      if (column == times_.size) return;
      // A large leaf has many steps between two of a few times.
      if (next != end && *next <= times_[column])
        next = std::upper_bound(next, end, times_[column]);
      const double value = steps.values[next - first - 1];
      rises[column] += value - reached;
      reached = value;
    }
  }

 private:
  Span<const std::int32_t> times_;
  // By event time, the first column that is not before it, or one past the last.
  std::vector<std::uint32_t> column_of_;
};

LeafCurves::LeafCurves(Curve curve, const model::Forest& forest, const RowLeaves& leaves,
                       const model::Sampling& sampling, const Targets& stages,
                       std::size_t n_event_times, const Execution& execution)
    : n_event_times_(n_event_times), trees_(forest.size()) {
  require(sampling.n_rows() == leaves.n_rows && stages.n_rows == leaves.n_rows,
          "The leaf samples belong to other training data.");
  task::validate_stages(stages, n_event_times);
  const model::RowOrder order(task::latest_first(sampling.positive_rows(), stages), stages.n_rows);
  parallel_for(execution, forest.size(), [&](Tasks& tasks) {
    Builder builder(curve, sampling, stages, order);
    while (const auto tree = tasks.next()) {
      trees_[*tree] = builder.build(forest[*tree], leaves.of_tree(*tree));
    }
  });
}

std::vector<double> LeafCurves::average(const RowLeaves& queries, Span<const std::int32_t> times,
                                        const Execution& execution) const {
  // A block's results stay in the second-level cache while the trees pass.
  constexpr std::size_t kBlockCells = 1U << 15U;
  constexpr std::size_t kMaxBlockQueries = 1024;
  require(queries.n_trees == trees_.size(), "The queries belong to another forest.");
  const Grid grid(times, n_event_times_);
  std::vector<double> curves(queries.n_rows * times.size);
  const std::size_t length = std::min(1 + (kBlockCells / (times.size + 1)), kMaxBlockQueries);
  parallel_blocks(execution, {queries.n_rows, length}, [&](std::size_t begin, std::size_t end) {
    std::vector<double> n_trees(end - begin);
    for (std::size_t tree = 0; tree < trees_.size(); ++tree) {
      for (std::size_t query = begin; query < end; ++query) {
        const RowLeaves::Cell cell = queries.of_tree(tree)[query];
        if (RowLeaves::in_bag(cell)) continue;
        ++n_trees[query - begin];
        grid.add_rises(trees_[tree], RowLeaves::leaf(cell), curves.data() + (query * times.size));
      }
    }
    for (std::size_t query = begin; query < end; ++query) {
      const double count = n_trees[query - begin];
      double sum = count > 0 ? 0 : kNaN;
      for (double& value : Span<double>{curves.data() + (query * times.size), times.size}) {
        sum += value;
        value = sum / count;
      }
    }
  });
  return curves;
}

}  // namespace gapforest::predict
