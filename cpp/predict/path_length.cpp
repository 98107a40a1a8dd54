#include "predict/path_length.hpp"

#include <utility>

#include "simd/logarithm.hpp"

namespace gapforest::predict {

double expected_depth(double n) {
  constexpr double kEulerGamma = 0.5772156649015329;
  if (n <= 2) return n == 2 ? 1 : 0;
  return (2 * (simd::log_of_ratio(n - 1, 1.0) + kEulerGamma)) - (2 * (n - 1) / n);
}

model::Forest with_path_lengths(const model::Forest& forest, std::size_t max_samples) {
  const double expected = expected_depth(static_cast<double>(max_samples));
  model::Forest scored{forest.n_features, numeric_outputs(1), {}};
  for (const auto& source : forest.trees) {
    model::Tree tree = *source;
    tree.vector_offsets = {0};
    tree.vector_slots.clear();
    tree.vector_values.clear();
    const std::vector<std::uint32_t> depths = model::node_depths(tree);
    for (std::size_t id = 0; id < depths.size(); ++id) {
      if (!tree.nodes[id].is_leaf()) continue;
      // The weight counts a row each time it was drawn, as max_samples does.
      const double length = depths[id] + expected_depth(tree.weights[id]);
      tree.nodes[id] =
          model::Node::make(model::NodeKind::scalar_leaf, expected > 0 ? length / expected : 1);
    }
    scored.trees.push_back(std::make_shared<const model::Tree>(std::move(tree)));
  }
  return scored;
}

}  // namespace gapforest::predict
