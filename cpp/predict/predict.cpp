#include "predict/predict.hpp"

#include <algorithm>
#include <array>

#include "predict/route.hpp"

namespace gapforest {
namespace {

// Adds leaves[i] to row i of `sums`.
template <class SlotOf>
void add_pure_leaves(Span<const NodeId> leaves, std::size_t n_slots, double* sums, SlotOf slot_of) {
#pragma GCC unroll 4
  for (const NodeId leaf : leaves) {
    sums[slot_of(leaf)] += 1;
    sums += n_slots;
  }
}

// The same for leaves of any kind. Which leaves are pure cannot be predicted, and the others'
// values are rarely in the cache; so those are set aside without a branch, and fetched together.
void add_leaves(const Tree& tree, Span<const NodeId> leaves, const Outputs& outputs,
                bool hard_voting, double* sums) {
  constexpr std::size_t kBatch = 256;
  // Quicker to load than to convert.
  static constexpr std::array<double, 2> kZeroOrOne{0, 1};
  const std::size_t n_slots = outputs.n_slots();
  const Node* nodes = tree.nodes.data();
  const std::uint64_t* offsets = tree.vector_offsets.data();
  struct Mixed {
    std::uint32_t row;
    std::uint32_t vector;
  };
  std::array<Mixed, kBatch> mixed;
  for (std::size_t first = 0; first < leaves.size; first += kBatch, sums += kBatch * n_slots) {
    const std::size_t count = std::min(kBatch, leaves.size - first);
    std::size_t n_mixed = 0;
#pragma GCC unroll 2
    for (std::uint32_t row = 0; row < count; ++row) {
      const Node& leaf = nodes[leaves[first + row]];
      const std::uint32_t index = leaf.index();
      const auto is_pure = static_cast<std::uint32_t>(leaf.kind() == NodeKind::pure_leaf);
      sums[(row * n_slots) + std::size_t{index & (0 - is_pure)}] += kZeroOrOne[is_pure];
      mixed[n_mixed] = {row, index};
      n_mixed += 1 - is_pure;
    }
    for (const Mixed leaf : Span<Mixed>{mixed.data(), n_mixed}) {
      __builtin_prefetch(tree.vector_slots.data() + offsets[leaf.vector]);
      __builtin_prefetch(tree.vector_values.data() + offsets[leaf.vector]);
    }
    for (const Mixed leaf : Span<Mixed>{mixed.data(), n_mixed}) {
      double* row = sums + (leaf.row * n_slots);
      if (hard_voting) {
        tree.for_each_vote(nodes[leaves[first + leaf.row]], outputs,
                           [row](Slot slot, double vote) { row[slot] += vote; });
        continue;
      }
      for (auto i = offsets[leaf.vector]; i < offsets[leaf.vector + 1]; ++i) {
        row[tree.vector_slots[i]] += tree.vector_values[i];
      }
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
#pragma GCC unroll 4
      for (std::size_t i = 0; i < block.size; ++i) block[i] += nodes[arrivals.leaves[i]].value;
    } else if (arrivals.slots != nullptr) {
      add_pure_leaves(arrivals.leaves, n_slots, block.data,
                      [slots = arrivals.slots](NodeId leaf) { return slots[leaf]; });
    } else if (tree.vector_offsets.size() == 1) {
      add_pure_leaves(arrivals.leaves, n_slots, block.data,
                      [nodes](NodeId leaf) { return nodes[leaf].index(); });
    } else {
      add_leaves(tree, arrivals.leaves, forest.outputs, hard_voting, block.data);
    }
    if (arrivals.tree + 1 == forest.size()) {
      for (double& sum : block) sum /= static_cast<double>(forest.size());
    }
  });
}

}  // namespace gapforest
