// Whole fits on several threads, which is what ThreadSanitizer needs to see.
#include <algorithm>
#include <cstring>

#include "predict/leaves.hpp"
#include "predict/predict.hpp"
#include "support.hpp"
#include "train/trainer.hpp"

namespace gapforest::train {
namespace {

using namespace testing;
using model::RowLeaves;

// A bag then has enough distinct rows for two rounds of subtree tasks.
constexpr std::size_t kRows = 120'000;
constexpr std::size_t kColumns = 2;

struct Fit {
  model::Forest forest;
  std::vector<RowLeaves::Cell> leaves;
  std::vector<double> predictions;
};

// The target is the quadrant of a row, so the first splits halve their nodes.
Fit fit(const GrowOptions& options, std::size_t n_trees, std::size_t threads) {
  constexpr int kMiddle = 500;
  Rng rng = seeded_rng(1);
  const auto cells = random_integers<float>(rng, kRows * kColumns, 0, (2 * kMiddle) - 1);
  const Matrix features = DenseMatrix<float>{{kRows, kColumns}, cells.data(), kColumns, 1};
  const bool has_classes = options.criterion == task::Criterion::gini;
  Targets targets{has_classes ? class_outputs({4}) : numeric_outputs(1), kRows, {}};
  for (std::size_t row = 0; row < kRows; ++row) {
    const int quadrant = (2 * (cells[2 * row] >= kMiddle)) + (cells[(2 * row) + 1] >= kMiddle);
    targets.values.push_back(rng.below(10) == 0 ? rng.below(4) : quadrant);
  }

  const Execution execution{threads, nullptr, nullptr};
  const model::Sampling sampling(model::Scheme::with_replacement, kRows, kRows, {}, false);
  const Trainer trainer(features, targets, sampling, options, 0, execution);
  Fit result;
  result.leaves.resize(n_trees * kRows);
  const RowLeaves leaves{result.leaves.data(), n_trees, kRows};
  result.forest = trainer.grow({0, n_trees}, leaves, execution);
  predict::route_out_of_bag(result.forest, features, execution, leaves);
  result.predictions.resize(kRows * targets.outputs.n_slots());
  predict::predict(result.forest, features, false, execution, result.predictions.data());
  return result;
}

void check_equal(const Fit& found, const Fit& expected) {
  for (std::size_t t = 0; t < expected.forest.size(); ++t) {
    const auto& nodes = expected.forest[t].nodes;
    REQUIRE(found.forest[t].nodes.size() == nodes.size());
    CHECK(std::memcmp(found.forest[t].nodes.data(), nodes.data(),
                      nodes.size() * sizeof(model::Node)) == 0);
  }
  CHECK(found.leaves == expected.leaves);
  CHECK(found.predictions == expected.predictions);
}

GrowOptions shallow(task::Criterion criterion, split::Splitter splitter) {
  GrowOptions options;
  options.criterion = criterion;
  options.splitter = splitter;
  options.max_depth = 4;
  return options;
}

TEST_SUITE_BEGIN("train");

TEST_CASE("threads that share a tree grow what one thread does") {
  for (const GrowOptions& options : {
           shallow(task::Criterion::gini, split::Splitter::histogram),
           shallow(task::Criterion::squared_error, split::Splitter::histogram),
           shallow(task::Criterion::gini, split::Splitter::exact),
       }) {
    Fit shared;
    CHECK(takes_path("train.shared_tree", [&] { shared = fit(options, 1, 4); }));
    check_equal(shared, fit(options, 1, 1));
  }
}

TEST_CASE("threads that take whole trees grow what one thread does") {
  const GrowOptions options = shallow(task::Criterion::gini, split::Splitter::random);
  Fit parallel;
  CHECK_FALSE(takes_path("train.shared_tree", [&] { parallel = fit(options, 4, 3); }));
  check_equal(parallel, fit(options, 4, 1));
}

TEST_SUITE_END();

}  // namespace
}  // namespace gapforest::train
