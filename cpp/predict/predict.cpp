#include "predict/predict.hpp"

#include <algorithm>

#include "predict/route.hpp"

namespace gapforest {

void predict(const Forest& forest, const Matrix& features, bool hard_voting,
             const Execution& execution, double* means) {
  require(!hard_voting || forest.outputs.is_classification, "Only classifiers can vote.");
  const std::size_t n_slots = forest.outputs.n_slots();
  route(forest, features, execution, [&](const Arrivals& arrivals) {
    const Tree& tree = forest[arrivals.tree];
    const Node* nodes = tree.nodes.data();
    const Span<double> block{means + (arrivals.first_row * n_slots),
                             arrivals.leaves.size * n_slots};
    if (arrivals.tree == 0) std::fill(block.begin(), block.end(), 0.0);
    double* sums = block.data;
    for (const NodeId leaf : arrivals.leaves) {
      for_each_contribution(tree, nodes[leaf], forest.outputs, hard_voting,
                            [sums](Slot slot, double value) { sums[slot] += value; });
      sums += n_slots;
    }
    if (arrivals.tree + 1 == forest.size()) {
      for (double& sum : block) sum /= static_cast<double>(forest.size());
    }
  });
}

}  // namespace gapforest
