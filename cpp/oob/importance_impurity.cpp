#include "oob/importance_impurity.hpp"

#include <algorithm>
#include <numeric>

namespace gapforest::oob {
namespace {

// Sets `gains` to each node's weighted fall in impurity: 0 for a leaf, and clamped at 0 because
// rounding can make it slightly negative.
void find_gains(const model::Tree& tree, std::vector<double>& gains) {
  const auto weighted = [&](std::size_t id) {
    return tree.weights[id] / tree.weights[0] * tree.impurities[id];
  };
  gains.assign(tree.nodes.size(), 0);
  for (std::size_t id = 0; id < gains.size(); ++id) {
    const NodeId left = tree.nodes[id].left;
    if (left != 0) gains[id] = std::max(0.0, weighted(id) - weighted(left) - weighted(left + 1));
  }
}

}  // namespace

std::vector<double> impurity_importances(const model::Forest& forest) {
  std::vector<double> importances(forest.n_features);
  std::vector<double> gains;
  for (const auto& tree : forest.trees) {
    find_gains(*tree, gains);
    const double tree_gain = std::accumulate(gains.begin(), gains.end(), 0.0);
    for (std::size_t id = 0; id < gains.size(); ++id) {
      if (gains[id] == 0) continue;
      double n_read = 0;
      tree->for_each_feature(tree->nodes[id], [&](FeatureId /*feature*/) { ++n_read; });
      tree->for_each_feature(tree->nodes[id], [&](FeatureId feature) {
        importances[feature] += gains[id] / tree_gain / n_read;
      });
    }
  }
  const double total = std::accumulate(importances.begin(), importances.end(), 0.0);
  if (total > 0) {
    for (double& importance : importances) importance /= total;
  }
  return importances;
}

}  // namespace gapforest::oob
