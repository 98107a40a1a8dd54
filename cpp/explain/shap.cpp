// The loops around the kernels. A round plans a few trees, in parallel; then each thread takes
// blocks of rows through all of those plans.
#include "explain/shap.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/buffer.hpp"
#include "base/progress.hpp"
#include "explain/plan.hpp"
#include "explain/quadrature.hpp"
#include "model/derived.hpp"
#include "simd/dispatch.hpp"

namespace gapforest::explain {
namespace {

// Plans take more memory than trees, so only one round of them exists at a time. This many nodes
// fit a shared cache, and are worth starting threads for.
constexpr std::size_t kRoundNodes = 1U << 17U;

// The plans of consecutive trees.
struct Round {
  // Each slot's are in tree order.
  std::map<Slot, std::vector<Plan>> plans;
  // By number of points.
  std::map<std::size_t, Quadrature> rules;
};

// What all rounds share.
struct Job {
  const model::Forest* forest;
  const Matrix* features;
  UsedColumns columns;
  // Without the derived ones.
  std::size_t n_features;
  bool hard_voting;
  double* values;
};

// One thread's share of a round. It carries on the sums that earlier rounds left in `values`, so
// that each runs in tree order however the trees are divided into rounds.
class BlockExplainer {
 public:
  BlockExplainer(const Job& job, const Round& round, Tasks& tasks)
      : job_(&job),
        round_(&round),
        tasks_(&tasks),
        features_(job.columns.features.size() * kBlockRows),
        credits_(job.columns.n_players * kBlockRows) {}

  void explain(std::size_t begin, std::size_t end) {
    read_features(begin, end);
    for (const auto& [slot, plans] : round_->plans) {
      std::fill_n(credits_.data(), credits_.size(), 0.0);
      for_each_credit(begin, end, slot, [](double value, double& credit) { credit = value; });
      for (const Plan& plan : plans) walk(plan, end - begin);
      for_each_credit(begin, end, slot, [](double& value, double credit) { value = credit; });
    }
  }

 private:
  void read_features(std::size_t begin, std::size_t end) {
    std::fill_n(features_.data(), features_.size(), 0.0);
    const auto place = [&](std::size_t row, std::size_t feature, double value) {
      require(!std::isinf(value), kInfiniteFeature);
      const std::uint32_t column = job_->columns.of_feature[feature];
      if (column != UsedColumns::kUnused) features_[(column * kBlockRows) + row - begin] = value;
    };
    std::visit([&](const auto& view) { view.for_each_cell(begin, end, place); }, *job_->features);
  }

  // Calls use(value, credit) for each cell of `credits_` and the cell of the result that it stands
  // for.
  template <class Use>
  void for_each_credit(std::size_t begin, std::size_t end, Slot slot, Use use) {
    const std::size_t n_slots = job_->forest->outputs.n_slots();
    const std::vector<FeatureId>& features = job_->columns.features;
    for (std::size_t row = begin; row < end; ++row) {
      const std::size_t first = (row * job_->n_features * n_slots) + slot;
      for (std::size_t column = 0; column < job_->columns.n_players; ++column) {
        use(job_->values[first + (features[column] * n_slots)],
            credits_[(column * kBlockRows) + row - begin]);
      }
    }
    tasks_->checkpoint(credits_.size());
  }

  void walk(const Plan& plan, std::size_t n_rows) {
    if (plan.steps.empty()) return;
    RowSet* passing = passing_.at_least(2 * (plan.tests.size() + 1));
    kernels_->test_rows({plan.tree, plan.tests.data(), plan.tests.size(), features_.data()},
                        passing);
    const Quadrature& rule = round_->rules.at(plan.n_points);
    const std::size_t n_points = rule.points.size();
    const Blocks walks{n_points, divide_up(n_points, divide_up(n_points, kWalkPoints))};
    for (std::size_t part = 0; part < walks.count(); ++part) {
      const std::size_t first = walks.begin(part);
      kernels_->walk({
          plan.steps.data(),
          passing,
          n_rows,
          walks.end(part) - first,
          &rule.points[first],
          &rule.weights[first],
          credits_.data(),
          frames_.at_least(plan.n_path_splits),
          reaches_.at_least(plan.n_path_splits * kNodeCells),
          means_.at_least(plan.n_path_splits * kNodeCells),
      });
      tasks_->checkpoint(plan.steps.size() * kBlockRows);
    }
  }

  const Job* job_;
  const Round* round_;
  Tasks* tasks_;
  const WalkKernels* kernels_ = &simd::chosen_kernels<WalkKernels>();
  Buffer<double> features_;
  Buffer<double> credits_;
  Buffer<RowSet> passing_;
  Buffer<Frame> frames_;
  Buffer<double> reaches_;
  Buffer<double> means_;
};

// Where the round that starts at tree `begin` ends. A round also copies every row's values twice,
// so it has at least as many nodes as a row has values.
std::size_t end_of_round(const model::Forest& forest, std::size_t begin, std::size_t n_threads) {
  const std::size_t enough = std::max(kRoundNodes, forest.n_features * forest.outputs.n_slots());
  std::size_t end = begin;
  for (std::size_t n_nodes = 0; end < forest.size(); n_nodes += forest[end++].nodes.size()) {
    if (n_nodes >= enough && end - begin >= n_threads) break;
  }
  return end;
}

Round plan_round(const Job& job, std::size_t begin, std::size_t end, const Execution& execution) {
  std::vector<std::vector<Plan>> by_tree(end - begin);
  parallel_for(execution, by_tree.size(), [&](Tasks& tasks) {
    BandMaker maker(job.forest->outputs, job.columns, job.hard_voting);
    Planner planner(job.columns);
    while (const auto task = tasks.next()) {
      const model::Tree& tree = (*job.forest)[begin + *task];
      const LeafBands parts = maker.bands_of(tree);
      for (const Band& band : parts.bands) {
        by_tree[*task].push_back(planner.plan_of(tree, parts.first_ranks, band));
        tasks.checkpoint(by_tree[*task].back().steps.size());
      }
    }
  });
  Round round;
  for (std::vector<Plan>& plans : by_tree) {
    for (Plan& plan : plans) {
      Quadrature& rule = round.rules[plan.n_points];
      if (rule.points.empty()) rule = gauss_legendre(plan.n_points);
      round.plans[plan.slot].push_back(std::move(plan));
    }
  }
  return round;
}

// Turns the slots of one feature, or the base values, from sums over trees into means. Then fills
// the implied slots, so that each such output adds up to `total`.
void finish(const model::Forest& forest, const std::vector<bool>& is_implied, double total,
            double* slots) {
  const Outputs& outputs = forest.outputs;
  for (double& sum : Span<double>{slots, outputs.n_slots()}) {
    sum /= static_cast<double>(forest.size());
  }
  for (std::size_t output = 0; output < outputs.count(); ++output) {
    const Slot implied = outputs.first_slot[output];
    if (!is_implied[implied]) continue;
    slots[implied] = total;
    for (Slot slot = implied + 1; slot < outputs.first_slot[output + 1]; ++slot) {
      slots[implied] -= slots[slot];
    }
  }
}

}  // namespace

std::vector<double> shap_values(const model::Forest& forest, const Matrix& features,
                                const std::vector<FeatureId>& derived_from, bool hard_voting,
                                const Execution& execution, double* values) {
  const Shape shape = shape_of(features);
  require(shape.n_columns == forest.n_features, "X and the forest differ in their features.");
  require(!hard_voting || forest.outputs.is_classification, "Only classifiers can vote.");
  const std::size_t n_features = model::count_features(derived_from, forest.n_features);
  const Job job{
      &forest, &features, UsedColumns(forest, derived_from), n_features, hard_voting, values,
  };
  const std::size_t n_slots = forest.outputs.n_slots();
  // Few rows are shared among the threads in smaller blocks.
  const std::size_t rows_a_thread = divide_up(shape.n_rows, execution.threads);
  const Blocks blocks{shape.n_rows, rows_a_thread <= kBlockRows / 2 ? kBlockRows / 2 : kBlockRows};
  // By row and feature; about half a megabyte a block.
  const Blocks slot_sets{shape.n_rows * n_features, divide_up(1U << 16U, n_slots)};
  parallel_blocks(execution.quiet(), slot_sets, [&](std::size_t begin, std::size_t end) {
    std::fill(values + (begin * n_slots), values + (end * n_slots), 0.0);
  });

  std::vector<double> base_values(n_slots);
  for (std::size_t begin = 0; begin < forest.size();) {
    const std::size_t end = end_of_round(forest, begin, execution.threads);
    const Round round = plan_round(job, begin, end, execution.quiet());
    for (const auto& [slot, plans] : round.plans) {
      for (const Plan& plan : plans) base_values[slot] += plan.base_value;
    }
    const auto n_trees = static_cast<double>(forest.size());
    const Execution part = part_of(execution, static_cast<double>(begin) / n_trees,
                                   static_cast<double>(end) / n_trees);
    parallel_for(part, blocks.count(), [&](Tasks& tasks) {
      BlockExplainer explainer(job, round, tasks);
      while (const auto block = tasks.next()) {
        explainer.explain(blocks.begin(*block), blocks.end(*block));
      }
    });
    // A short loop ends before it polls.
    if (execution.poll) execution.poll();
    begin = end;
  }

  const std::vector<bool> is_implied = implied_slots(forest.outputs);
  parallel_blocks(execution.quiet(), slot_sets, [&](std::size_t begin, std::size_t end) {
    for (std::size_t set = begin; set < end; ++set)
      finish(forest, is_implied, 0, values + (set * n_slots));
  });
  finish(forest, is_implied, 1, base_values.data());
  return base_values;
}

}  // namespace gapforest::explain
