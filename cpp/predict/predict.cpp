#include "predict/predict.hpp"

#include <algorithm>
#include <array>

#include "predict/route.hpp"

namespace gapforest {
namespace {

// Adds leaves[i] to row i of `sums`. Which leaves are pure cannot be predicted, and the others'
// values are rarely in the cache; so those are set aside without a branch, and fetched together.
void add_leaves(const Tree& tree, Span<const NodeId> leaves, const Outputs& outputs,
                bool hard_voting, double* sums) {
  constexpr std::size_t kBatch = 256;
  const std::size_t n_slots = outputs.n_slots();
  const Node* nodes = tree.nodes.data();
  std::array<std::size_t, kBatch> mixed;
  for (std::size_t first = 0; first < leaves.size; first += kBatch) {
    std::size_t n_mixed = 0;
    for (std::size_t i = first; i < std::min(first + kBatch, leaves.size); ++i) {
      const Node& leaf = nodes[leaves[i]];
      const auto is_pure = static_cast<std::uint32_t>(leaf.kind() == NodeKind::pure_leaf);
      sums[(i * n_slots) + (std::size_t{is_pure} * leaf.index())] += is_pure;
      mixed[n_mixed] = i;
      n_mixed += 1 - is_pure;
    }
    for (const std::size_t i : Span<std::size_t>{mixed.data(), n_mixed}) {
      const std::uint64_t offset = tree.vector_offsets[nodes[leaves[i]].index()];
      __builtin_prefetch(tree.vector_slots.data() + offset);
      __builtin_prefetch(tree.vector_values.data() + offset);
    }
    for (const std::size_t i : Span<std::size_t>{mixed.data(), n_mixed}) {
      for_each_contribution(
          tree, nodes[leaves[i]], outputs, hard_voting,
          [row = sums + (i * n_slots)](Slot slot, double value) { row[slot] += value; });
    }
  }
}

}  // namespace

void predict(const Forest& forest, const Matrix& features, bool hard_voting,
             const Execution& execution, double* means) {
  require(!hard_voting || forest.outputs.is_classification, "Only classifiers can vote.");
  const std::size_t n_slots = forest.outputs.n_slots();
  route(forest, features, execution, [&](const Arrivals& arrivals) {
    const Tree& tree = forest[arrivals.tree];
    const Node* nodes = tree.nodes.data();
    const Span<double> block{
        means + (arrivals.first_row * n_slots),
        arrivals.leaves.size * n_slots,
    };
    if (arrivals.tree == 0) std::fill(block.begin(), block.end(), 0.0);
    if (n_slots == 1 && !forest.outputs.is_classification) {
      for (std::size_t i = 0; i < block.size; ++i) block[i] += nodes[arrivals.leaves[i]].value;
    } else {
      add_leaves(tree, arrivals.leaves, forest.outputs, hard_voting, block.data);
    }
    if (arrivals.tree + 1 == forest.size()) {
      for (double& sum : block) sum /= static_cast<double>(forest.size());
    }
  });
}

}  // namespace gapforest
