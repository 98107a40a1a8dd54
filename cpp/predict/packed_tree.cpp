#include "predict/packed_tree.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>

#include "base/isa.hpp"

namespace gapforest {
namespace {

Span<const Level> level_set(const Tree& tree, const Node& node) {
  const std::uint64_t first = tree.level_offsets[node.index()];
  return {tree.levels.data() + first, tree.level_offsets[node.index() + 1] - first};
}

// A set's table ends with an entry that stands for all higher levels.
std::size_t table_length(Span<const Level> set) {
  return set.size == 0 ? 1 : std::size_t{set[set.size - 1]} + 2;
}

// Walks that take turns, so that none waits for its loads. More would not fit the registers.
constexpr std::size_t kTeam = 8;
// Steps between checks for having arrived; more would be wasted in the leaf.
constexpr int kSteps = 4;

// Moves a team of rows down the tree. Inlined, it would lose its registers.
template <class Word, class Key, class GoesLeft>
[[gnu::noinline]] void advance(const Word* words, const Key* strip, const std::uint32_t* team,
                               std::uint32_t* places, GoesLeft goes_left) {
  std::array<Word, kTeam> at;
  for (std::size_t i = 0; i < kTeam; ++i) at[i] = places[team[i]];
#pragma GCC unroll kSteps
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll kTeam
    for (std::size_t i = 0; i < kTeam; ++i) {
      // Stops the compiler from holding the rows in registers, and spilling the places for them.
      std::atomic_signal_fence(std::memory_order_seq_cst);
      const std::size_t place = at[i];
      const Word key = strip[words[place + kColumn] + team[i]];
      at[i] = words[place + kRight] - static_cast<Word>(key < words[place + kBound]);
      at[i] -= goes_left(place, key);
    }
  }
#pragma GCC unroll kTeam
  for (std::size_t i = 0; i < kTeam; ++i) places[team[i]] = at[i];
}

}  // namespace

std::size_t packed_level_bytes(const Tree& tree) {
  if (tree.level_offsets.size() == 1) return 0;
  std::size_t bytes = 0;
  for (const Node& node : tree.nodes) {
    if (node.kind() == NodeKind::subset) bytes += table_length(level_set(tree, node));
  }
  return bytes;
}

template <class Key>
void PackedTree<Key>::pack(const Tree& tree, KeyTile<Key>& tile, double walked_share) {
  kernels_ = &chosen_kernels<PredictKernels>().of<Key>();
  const std::size_t n_nodes = tree.nodes.size();
  kernels_->pack(tree.nodes.data(), n_nodes, tile.mirror(), words_.at_least(place_of(n_nodes)));
  lookups_.clear();
  if (!tree.has_only_thresholds()) pack_level_sets(tree, tile);
  choose_crown(tree, walked_share);
}

template <class Key>
void PackedTree<Key>::pack_level_sets(const Tree& tree, KeyTile<Key>& tile) {
  // Other nodes look up this first entry.
  goes_left_.assign(1, 0);
  lookups_.resize(place_of(tree.nodes.size()));
  for (NodeId id = 0; id < tree.nodes.size(); ++id) {
    const Node& node = tree.nodes[id];
    if (node.kind() != NodeKind::subset) continue;
    const std::size_t place = place_of(id);
    const Span<const Level> set = level_set(tree, node);
    const std::size_t first = goes_left_.size();
    const std::size_t length = table_length(set);
    goes_left_.resize(first + length, 1 - node.missing_goes_right);
    for (const Level level : set) goes_left_[first + level] = node.missing_goes_right;
    lookups_[place] = {static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(length - 1)};
    words_[place + kBound] = 0;
    words_[place + kColumn] = tile.level_column(node.feature);
  }
}

// A split joins the crown if, to judge by the training rows, enough rows come by to repay it.
template <class Key>
void PackedTree<Key>::choose_crown(const Tree& tree, double walked_share) {
  // Sifting a strip through a split costs a comparison for each vector, and about this many more.
  constexpr double kOverheadVectors = 6;
  // This many take as long as one step of a walk.
  constexpr double kVectorsPerStep = 3;
  const std::size_t n_vectors = kStripRows / kernels_->n_lanes;
  // In steps for each walk.
  const double cost = (kOverheadVectors + static_cast<double>(n_vectors)) / kVectorsPerStep /
                      (kStripRows * walked_share);
  // A crown that holds the whole tree also saves the first steps of every walk.
  const bool takes_all = static_cast<double>(tree.nodes.size()) / 2 * cost < kSteps;
  const double min_rows = takes_all ? 0 : tree.row_counts[0] * cost;

  crown_.clear();
  exits_.assign(1, 0);
  for (std::uint32_t group = 0; group < exits_.size(); ++group) {
    while (crown_.size() < kMaxCrownSplits) {
      const NodeId id = exits_[group];
      const Word* words = &words_[place_of(id)];
      if (tree.nodes[id].kind() != NodeKind::threshold || tree.row_counts[id] < min_rows ||
          words[kBound] > std::numeric_limits<Key>::max()) {
        break;
      }
      crown_.push_back({words[kBound], static_cast<std::uint32_t>(words[kColumn]), group});
      exits_[group] = tree.nodes[id].left;
      exits_.push_back(tree.nodes[id].left + 1);
    }
  }
  exits_are_leaves_ = std::all_of(exits_.begin(), exits_.end(),
                                  [&](NodeId id) { return tree.nodes[id].is_leaf(); });
  std::transform(exits_.begin(), exits_.end(), exits_.begin(), place_of);
}

template <class Key>
void PackedTree<Key>::route(const Key* strip, Span<const std::uint8_t> rows, NodeId* leaves) const {
  std::array<std::uint8_t, kStripRows> groups;
  kernels_->sift(strip, crown_.data(), crown_.size(), groups.data());
  const std::uint32_t* exits = exits_.data();
#pragma GCC unroll 8
  for (std::size_t row = 0; row < kStripRows; ++row) leaves[row] = exits[groups[row]];
  if (!exits_are_leaves_) {
    lookups_.empty() ? walk<false>(strip, rows, leaves) : walk<true>(strip, rows, leaves);
  }
  kernels_->to_nodes(leaves);
}

template <class Key>
template <bool kHasLevelSets>
void PackedTree<Key>::walk(const Key* strip, Span<const std::uint8_t> rows,
                           std::uint32_t* places) const {
  const Word* words = words_.data();
  const auto goes_left = [lookups = lookups_.data(), table = goes_left_.data()](std::size_t place,
                                                                                Word key) -> Word {
    if constexpr (!kHasLevelSets) return 0;
    return table[lookups[place].first + std::min<Word>(key, lookups[place].last_level)];
  };

  std::array<std::uint32_t, kStripRows + kTeam> active;
  std::copy(rows.begin(), rows.end(), active.begin());
  for (std::size_t count = rows.size; count > 0;) {
    // The last team is filled up with copies, which go the same way.
    std::fill_n(&active[count], kTeam, active[count - 1]);
    for (const std::uint32_t* team = active.data(); team < &active[count]; team += kTeam) {
      advance(words, strip, team, places, goes_left);
    }
    std::size_t n_kept = 0;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint32_t row = active[i];
      const Word place = places[row];
      active[n_kept] = row;
      n_kept += static_cast<std::size_t>(place < words[place + kRight]);
    }
    count = n_kept;
  }
}

template class PackedTree<std::uint8_t>;
template class PackedTree<std::uint32_t>;
template class PackedTree<std::uint64_t>;

}  // namespace gapforest
