// The SHAP kernels against Shapley's definition, which sums over all subsets of the features.
#include <algorithm>
#include <bitset>
#include <cmath>
#include <random>
#include <vector>

#include "explain/plan.hpp"
#include "explain/quadrature.hpp"
#include "support.hpp"

namespace gapforest::explain {
namespace {

constexpr std::size_t kFeatures = 4;

// With so few features and thresholds, paths repeat their tests and rows lie on thresholds.
model::Tree random_tree(std::size_t n_splits, std::mt19937& random) {
  const auto leaf = [&] {
    return model::Node::make(model::NodeKind::scalar_leaf, static_cast<double>(random() % 100));
  };
  model::Tree tree;
  tree.nodes = {leaf()};
  tree.weights = {1};
  while (tree.nodes.size() <= 2 * n_splits) {
    const std::size_t id = random() % tree.nodes.size();
    if (!tree.nodes[id].is_leaf()) continue;
    tree.nodes[id] =
        model::Node::make(model::NodeKind::threshold, static_cast<double>(random() % 4),
                          tree.nodes.size(), random() % kFeatures, random() % 2 == 0);
    const double left_weight = tree.weights[id] * static_cast<double>(1 + (random() % 9)) / 10;
    tree.nodes.insert(tree.nodes.end(), {leaf(), leaf()});
    tree.weights.insert(tree.weights.end(), {left_weight, tree.weights[id] - left_weight});
  }
  return tree;
}

// The tree's mean for a row of which only the features in the bit set `known` are known.
template <class Row>
double expectation(const model::Tree& tree, Row row, unsigned known) {
  std::vector<double> means(tree.nodes.size());
  for (std::size_t id = means.size(); id-- > 0;) {
    const model::Node& node = tree.nodes[id];
    const NodeId left = node.left;
    if (node.is_leaf()) {
      means[id] = node.value;
    } else if ((known >> node.feature) % 2 != 0) {
      means[id] = means[left + (tree.goes_right(node, row) ? 1 : 0)];
    } else {
      const double share = tree.weights[left] / tree.weights[id];
      means[id] = (share * means[left]) + ((1 - share) * means[left + 1]);
    }
  }
  return means[0];
}

template <class Row>
double shapley_value(const model::Tree& tree, Row row, unsigned feature) {
  double value = 0;
  for (unsigned known = 0; known < 1U << kFeatures; ++known) {
    if ((known >> feature) % 2 != 0) continue;
    const auto size = static_cast<double>(std::bitset<kFeatures>(known).count());
    value += std::tgamma(size + 1) * std::tgamma(kFeatures - size) / std::tgamma(kFeatures + 1) *
             (expectation(tree, row, known | (1U << feature)) - expectation(tree, row, known));
  }
  return value;
}

std::vector<double> credits_of(const WalkKernels& kernels, const Plan& plan, std::size_t n_points,
                               const std::vector<double>& features, std::size_t n_rows) {
  std::vector<RowSet> passing(2 * (plan.tests.size() + 1));
  kernels.test_rows({plan.tree, plan.tests.data(), plan.tests.size(), features.data()},
                    passing.data());
  const Quadrature rule = gauss_legendre(n_points);
  std::vector<double> credits(features.size());
  std::vector<Frame> frames(plan.n_path_splits);
  std::vector<double> reaches(plan.n_path_splits * kNodeCells);
  std::vector<double> means(reaches.size());
  kernels.walk({plan.steps.data(), passing.data(), n_rows, n_points, rule.points.data(),
                rule.weights.data(), credits.data(), frames.data(), reaches.data(), means.data()});
  return credits;
}

TEST_SUITE_BEGIN("explain");

TEST_CASE("a walk gives Shapley values, and the same bits on every instruction set") {
  testing::for_each_build_and_length<WalkKernels>(
      [](const WalkKernels& kernels, std::size_t n_splits) {
        std::mt19937 random(n_splits);
        const std::size_t n_rows = std::min(n_splits, kBlockRows);
        const model::Forest forest{kFeatures,
                                   numeric_outputs(1),
                                   {std::make_shared<model::Tree>(random_tree(n_splits, random))}};
        const UsedColumns columns(forest);
        const LeafBands parts = BandMaker(forest.outputs, columns, false).bands_of(forest[0]);
        REQUIRE(parts.bands.size() == 1);
        const Plan plan = Planner(columns).plan_of(forest[0], parts.first_ranks, parts.bands[0]);
        // More points than the plan needs are just as exact.
        const std::size_t n_points = std::max(plan.n_points, 1 + (n_splits % kWalkPoints));
        std::vector<double> features(columns.features.size() * kBlockRows);
        for (double& value : features)
          value = random() % 6 == 0 ? kNaN : static_cast<double>(random() % 5);

        // Only the first `n_rows` of each column are defined.
        const auto used_credits = [&](const WalkKernels& build) {
          std::vector<double> credits = credits_of(build, plan, n_points, features, n_rows);
          for (std::size_t cell = 0; cell < credits.size(); ++cell) {
            if (cell % kBlockRows >= n_rows) credits[cell] = 0;
          }
          return credits;
        };
        const std::vector<double> credits = used_credits(kernels);
        REQUIRE(credits == used_credits(WalkKernels::baseline));
        for (std::size_t row = 0; row < n_rows; ++row) {
          const auto value_of = [&](FeatureId feature) {
            return features[(columns.of_feature[feature] * kBlockRows) + row];
          };
          for (std::size_t column = 0; column < columns.features.size(); ++column) {
            const double expected = shapley_value(forest[0], value_of, columns.features[column]);
            REQUIRE(std::abs(credits[(column * kBlockRows) + row] - expected) < 1e-11);
          }
        }
      });
}

TEST_SUITE_END();

}  // namespace
}  // namespace gapforest::explain
