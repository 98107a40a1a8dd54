// Interleaved walks down stored trees, for the walking router and for permutation importance.
//
// One walk is a chain of dependent loads, and which way it turns cannot be predicted. So many walks
// are kept under way. Each takes one step in turn and prefetches its next node, and a step adds the
// result of a comparison to the left child's number instead of branching on it.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "base/parallel.hpp"
#include "base/prefetch.hpp"
#include "model/tree.hpp"

namespace gapforest::predict {

// What a step must handle. Each case includes those before it, and costs more.
enum class Splits : std::uint8_t { thresholds, thresholds_with_missing, any };

inline Splits splits_of(bool has_only_thresholds, bool has_missing) {
  if (!has_only_thresholds) return Splits::any;
  return has_missing ? Splits::thresholds_with_missing : Splits::thresholds;
}

// Calls use(constant), where `constant` is `splits` as a std::integral_constant.
template <class Use>
void with_constant(Splits splits, Use use) {
  switch (splits) {
    case Splits::thresholds:
      return use(std::integral_constant<Splits, Splits::thresholds>());
    case Splits::thresholds_with_missing:
      return use(std::integral_constant<Splits, Splits::thresholds_with_missing>());
    case Splits::any:
      return use(std::integral_constant<Splits, Splits::any>());
  }
}

// The child of `node` that a row goes to; row(feature) gives its values. It is safe to call on a
// leaf, for which it returns 0 or 1.
template <Splits kSplits, class Row>
NodeId child_of(const model::Tree& tree, const model::Node& node, Row row) {
  if constexpr (kSplits == Splits::any) {
    return node.left + static_cast<NodeId>(tree.goes_right(node, row));
  } else {
    const double value = row(static_cast<FeatureId>(node.feature));
    const auto is_above = static_cast<NodeId>(value > node.value);
    const bool is_missing = kSplits == Splits::thresholds_with_missing && std::isnan(value);
    return node.left + (is_above | (static_cast<NodeId>(is_missing) & node.missing_goes_right));
  }
}

// A walk and the node where it stands. The caller decides what `walk` numbers: rows, trees or other
// work.
struct Cursor {
  std::uint32_t walk;
  NodeId node;
};

// Moves each walk one step, drops those that stood in a leaf, and returns how many are left. If it
// were inlined into its large callers, this loop would spill its registers.
template <class NodesOf, class Next>
[[gnu::noinline]] std::size_t step_together(std::uint32_t* walks, NodeId* node_ids,
                                            std::size_t count, NodesOf nodes_of, Next next,
                                            NodeId* leaves) {
  std::size_t n_kept = 0;
#pragma GCC unroll 2
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint32_t walk = walks[i];
    const NodeId node_id = node_ids[i];
    const model::Node* nodes = nodes_of(walk);
    const model::Node& node = nodes[node_id];
    const bool goes_on = !node.is_leaf();
    const NodeId child = next(walk, node);
    prefetch_line(nodes + child);
    leaves[walk] = node_id;
    walks[n_kept] = walk;
    node_ids[n_kept] = child;
    n_kept += static_cast<std::size_t>(goes_on);
  }
  return n_kept;
}

// Takes `count` walks to their leaves, and sets leaves[walk]. start(i) gives the Cursor at which
// the i-th begins, nodes_of(walk) the nodes of its tree, and next(walk, node) the child that it
// goes to.
template <class Start, class NodesOf, class Next>
void walk_together(std::size_t count, Start start, NodesOf nodes_of, Next next, NodeId* leaves,
                   Tasks& tasks) {
  // Enough to cover a read from main memory; few enough that their cache lines stay in L1.
  constexpr std::size_t kWalks = 128;

  std::array<std::uint32_t, kWalks> walks;
  std::array<NodeId, kWalks> node_ids;
  std::size_t n_active = 0;
  std::size_t n_started = 0;
  while (n_active > 0 || n_started < count) {
    for (; n_active < kWalks && n_started < count; ++n_active) {
      const Cursor cursor = start(n_started++);
      walks[n_active] = cursor.walk;
      node_ids[n_active] = cursor.node;
    }
    tasks.checkpoint(n_active);
    n_active = step_together(walks.data(), node_ids.data(), n_active, nodes_of, next, leaves);
  }
}

}  // namespace gapforest::predict
