// Walking down trees without waiting for memory or guessing branches.
//
// One walk is a chain of dependent loads, and which way it turns cannot be predicted. So many walks
// are kept under way, each takes one step in turn, and a step is arithmetic on a comparison.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "base/parallel.hpp"
#include "model/tree.hpp"

namespace gapforest::predict {

// What a walk must be ready for. Each case includes those before it, and costs more.
enum class Splits : std::uint8_t { thresholds, thresholds_with_missing, any };

inline Splits splits_of(bool has_only_thresholds, bool has_missing) {
  if (!has_only_thresholds) return Splits::any;
  return has_missing ? Splits::thresholds_with_missing : Splits::thresholds;
}

// Calls use(constant), where constant() is `splits` at compile time.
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

// The child of `node` that a row goes to; row(feature) is a value. For a leaf, 0 or 1.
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

// Where one walk stands. What `walk` numbers, a row or a tree, is up to the caller.
struct Cursor {
  std::uint32_t walk;
  NodeId node;
};

// Moves each cursor one step, and drops those that stood in a leaf. Returns how many are left.
// Inlined into its large callers, this loop would lose its registers.
template <class NodesOf, class Next>
[[gnu::noinline]] std::size_t step_together(std::uint32_t* walks, NodeId* places, std::size_t count,
                                            NodesOf nodes_of, Next next, NodeId* leaves) {
  std::size_t n_kept = 0;
#pragma GCC unroll 2
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint32_t walk = walks[i];
    const NodeId place = places[i];
    const model::Node* nodes = nodes_of(walk);
    const model::Node& node = nodes[place];
    const bool goes_on = !node.is_leaf();
    const NodeId child = next(walk, node);
    __builtin_prefetch(nodes + child);
    leaves[walk] = place;
    walks[n_kept] = walk;
    places[n_kept] = child;
    n_kept += static_cast<std::size_t>(goes_on);
  }
  return n_kept;
}

// Takes `count` walks to their leaves. start(i) is the first cursor of the i-th; nodes_of(walk) is
// the node array of its tree, and next(walk, node) the child it goes to. Sets leaves[walk].
template <class Start, class NodesOf, class Next>
void walk_together(std::size_t count, Start start, NodesOf nodes_of, Next next, NodeId* leaves,
                   Tasks& tasks) {
  // Enough to cover a read from main memory; few enough that their cache lines stay in L1.
  constexpr std::size_t kWalks = 128;

  std::array<std::uint32_t, kWalks> walks;
  std::array<NodeId, kWalks> places;
  std::size_t n_active = 0;
  std::size_t n_started = 0;
  while (n_active > 0 || n_started < count) {
    for (; n_active < kWalks && n_started < count; ++n_active) {
      const Cursor cursor = start(n_started++);
      walks[n_active] = cursor.walk;
      places[n_active] = cursor.node;
    }
    tasks.checkpoint(n_active);
    n_active = step_together(walks.data(), places.data(), n_active, nodes_of, next, leaves);
  }
}

}  // namespace gapforest::predict
