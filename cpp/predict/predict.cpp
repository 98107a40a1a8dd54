// Adds up the leaves that `route` delivers. A row's sum runs over the trees in order.
#include "predict/predict.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "base/prefetch.hpp"
#include "predict/route.hpp"

namespace gapforest::predict {
namespace {

// Adds the vector leaves of the listed rows. Reading one takes two dependent cache misses, its
// offset and then its entries, so each is prefetched for all the rows first.
void add_vector_leaves(const model::Tree& tree, const NodeId* leaves, Span<const std::uint8_t> rows,
                       const Outputs& outputs, bool hard_voting, double* sums) {
  const model::Node* nodes = tree.nodes.data();
  const std::uint64_t* offsets = tree.vector_offsets.data();
  for (const std::uint8_t row : rows) prefetch_line(offsets + nodes[leaves[row]].index());
  for (const std::uint8_t row : rows) {
    const std::uint64_t first = offsets[nodes[leaves[row]].index()];
    prefetch_line(tree.vector_slots.data() + first);
    prefetch_line(tree.vector_values.data() + first);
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

// Adds leaves[i] to row i of `sums`. slot_of(leaf) gives the slot of a pure leaf, and all ones for
// a vector leaf. A branch on that would be mispredicted, so a vector leaf adds 0 to slot 0 and is
// listed for add_vector_leaves.
template <class SlotOf>
void add_leaves(const model::Tree& tree, Span<const NodeId> leaves, const Outputs& outputs,
                bool hard_voting, double* sums, SlotOf slot_of) {
  constexpr std::size_t kAllOnes = std::numeric_limits<decltype(slot_of(0))>::max();
  constexpr std::size_t kRowsAtOnce = 256;
  // Loading from this table is quicker than converting an integer.
  static constexpr std::array<double, 2> kZeroOrOne{0, 1};
  const std::size_t n_slots = outputs.n_slots();
  // A fully grown tree has only pure leaves.
  if (tree.vector_offsets.size() == 1) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < leaves.size; ++i) sums[(i * n_slots) + slot_of(leaves[i])] += 1;
    return;
  }
  std::array<std::uint8_t, kRowsAtOnce> listed_rows;
  for (std::size_t first = 0; first < leaves.size;
       first += kRowsAtOnce, sums += kRowsAtOnce * n_slots) {
    const std::size_t count = std::min(kRowsAtOnce, leaves.size - first);
    std::size_t n_listed = 0;
#pragma GCC unroll 2
    for (std::size_t row = 0; row < count; ++row) {
      const std::size_t slot = slot_of(leaves[first + row]);
      const auto is_pure = static_cast<std::size_t>(slot != kAllOnes);
      sums[(row * n_slots) + (slot & (0 - is_pure))] += kZeroOrOne[is_pure];
      listed_rows[n_listed] = static_cast<std::uint8_t>(row);
      n_listed += 1 - is_pure;
    }
    add_vector_leaves(tree, &leaves[first], {listed_rows.data(), n_listed}, outputs, hard_voting,
                      sums);
  }
}

}  // namespace

void predict(const model::Forest& forest, const Matrix& features, bool hard_voting,
             const Execution& execution, double* means) {
  require(!hard_voting || forest.outputs.is_classification, "Only classifiers can vote.");
  const std::size_t n_slots = forest.outputs.n_slots();
  route(forest, features, execution, [&](const RoutedRows& routed) {
    const model::Tree& tree = forest[routed.tree];
    const model::Node* nodes = tree.nodes.data();
    const Span<double> block{
        means + (routed.first_row * n_slots),
        routed.leaves.size * n_slots,
    };
    if (routed.tree == 0) std::fill(block.begin(), block.end(), 0.0);
    // The last node is a leaf, and a tree's leaves are all scalar if any is.
    if (tree.nodes.back().kind() == model::NodeKind::scalar_leaf) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < block.size; ++i) block[i] += nodes[routed.leaves[i]].value;
    } else if (routed.pure_slots != nullptr) {
      add_leaves(tree, routed.leaves, forest.outputs, hard_voting, block.data,
                 [pure_slots = routed.pure_slots](NodeId leaf) { return pure_slots[leaf]; });
    } else {
      add_leaves(tree, routed.leaves, forest.outputs, hard_voting, block.data,
                 [nodes](NodeId leaf) {
                   const auto is_pure = nodes[leaf].kind() == model::NodeKind::pure_leaf;
                   return nodes[leaf].index() | (static_cast<std::uint32_t>(is_pure) - 1);
                 });
    }
    if (routed.tree + 1 == forest.size()) {
      for (double& sum : block) sum /= static_cast<double>(forest.size());
    }
  });
}

}  // namespace gapforest::predict
