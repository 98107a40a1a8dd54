#include "predict/predict.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "predict/route.hpp"

namespace gapforest::predict {
namespace {

// Each of the next steps waits for the memory, so each is taken for all the leaves before the next.
void add_mixed_leaves(const model::Tree& tree, const NodeId* leaves, Span<const std::uint8_t> rows,
                      const Outputs& outputs, bool hard_voting, double* sums) {
  const model::Node* nodes = tree.nodes.data();
  const std::uint64_t* offsets = tree.vector_offsets.data();
  for (const std::uint8_t row : rows) __builtin_prefetch(offsets + nodes[leaves[row]].index());
  for (const std::uint8_t row : rows) {
    const std::uint64_t first = offsets[nodes[leaves[row]].index()];
    __builtin_prefetch(tree.vector_slots.data() + first);
    __builtin_prefetch(tree.vector_values.data() + first);
  }
  for (const std::uint8_t row : rows) {
    const auto add = [own = sums + (row * outputs.n_slots())](Slot slot, double value) {
      own[slot] += value;
    };
    if (hard_voting) {
      tree.for_each_vote(nodes[leaves[row]], outputs, add);
    } else {
      tree.for_each_value(nodes[leaves[row]], add);
    }
  }
}

// Adds leaves[i] to row i of `sums`. slot_of(leaf) is the slot of a pure leaf, and all ones for the
// others. Which those are cannot be predicted, so they are set aside without a branch.
template <class SlotOf>
void add_leaves(const model::Tree& tree, Span<const NodeId> leaves, const Outputs& outputs,
                bool hard_voting, double* sums, SlotOf slot_of) {
  constexpr std::size_t kMixed = std::numeric_limits<decltype(slot_of(0))>::max();
  constexpr std::size_t kBatch = 256;
  // Quicker to load than to convert.
  static constexpr std::array<double, 2> kZeroOrOne{0, 1};
  const std::size_t n_slots = outputs.n_slots();
  if (tree.vector_offsets.size() == 1) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < leaves.size; ++i) sums[(i * n_slots) + slot_of(leaves[i])] += 1;
    return;
  }
  std::array<std::uint8_t, kBatch> mixed_rows;
  for (std::size_t first = 0; first < leaves.size; first += kBatch, sums += kBatch * n_slots) {
    const std::size_t count = std::min(kBatch, leaves.size - first);
    std::size_t n_mixed = 0;
#pragma GCC unroll 2
    for (std::size_t row = 0; row < count; ++row) {
      const std::size_t slot = slot_of(leaves[first + row]);
      const auto is_pure = static_cast<std::size_t>(slot != kMixed);
      sums[(row * n_slots) + (slot & (0 - is_pure))] += kZeroOrOne[is_pure];
      mixed_rows[n_mixed] = static_cast<std::uint8_t>(row);
      n_mixed += 1 - is_pure;
    }
    add_mixed_leaves(tree, &leaves[first], {mixed_rows.data(), n_mixed}, outputs, hard_voting,
                     sums);
  }
}

}  // namespace

void predict(const model::Forest& forest, const Matrix& features, bool hard_voting,
             const Execution& execution, double* means) {
  require(!hard_voting || forest.outputs.is_classification, "Only classifiers can vote.");
  const std::size_t n_slots = forest.outputs.n_slots();
  route(forest, features, execution, [&](const Arrivals& arrivals) {
    const model::Tree& tree = forest[arrivals.tree];
    const model::Node* nodes = tree.nodes.data();
    const Span<double> block{
        means + (arrivals.first_row * n_slots),
        arrivals.leaves.size * n_slots,
    };
    if (arrivals.tree == 0) std::fill(block.begin(), block.end(), 0.0);
    if (n_slots == 1 && !forest.outputs.is_classification) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < block.size; ++i) block[i] += nodes[arrivals.leaves[i]].value;
    } else if (arrivals.slots != nullptr) {
      add_leaves(tree, arrivals.leaves, forest.outputs, hard_voting, block.data,
                 [slots = arrivals.slots](NodeId leaf) { return slots[leaf]; });
    } else {
      add_leaves(tree, arrivals.leaves, forest.outputs, hard_voting, block.data,
                 [nodes](NodeId leaf) {
                   const auto is_pure = nodes[leaf].kind() == model::NodeKind::pure_leaf;
                   return nodes[leaf].index() | (static_cast<std::uint32_t>(is_pure) - 1);
                 });
    }
    if (arrivals.tree + 1 == forest.size()) {
      for (double& sum : block) sum /= static_cast<double>(forest.size());
    }
  });
}

}  // namespace gapforest::predict
