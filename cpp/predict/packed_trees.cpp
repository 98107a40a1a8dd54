#include "predict/packed_trees.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <limits>

#include "base/barrier.hpp"
#include "simd/dispatch.hpp"

namespace gapforest::predict {
namespace {

Span<const model::Level> level_set(const model::Tree& tree, const model::Node& node) {
  const std::uint64_t first = tree.level_offsets[node.index()];
  return {tree.levels.data() + first, tree.level_offsets[node.index() + 1] - first};
}

// A set's table ends with an entry that stands for all higher levels.
std::size_t table_length(Span<const model::Level> set) {
  return set.size == 0 ? 1 : std::size_t{set[set.size - 1]} + 2;
}

template <class Key>
LinkFor<Key> link_of(const PackedNode<Key>& node) {
  LinkFor<Key> link = 0;
  std::memcpy(&link, &node.link, sizeof link);
  return link;
}

template <class Key>
std::size_t place_after(const PackedNode<Key>& node, Key key) {
  return static_cast<std::size_t>((link_of(node) + key) >> kKeyBits<Key>);
}

// Walks that take turns, so that none waits for its loads. More would not fit the registers.
constexpr std::size_t kTeam = 8;
// Steps between checks for having arrived; more would be wasted in the leaf.
constexpr int kSteps = 4;

using WalkList = std::array<Walk, kMaxPackedTrees * kStripRows>;
static_assert(kStripRows % kTeam == 0, "a full list needs no filling up");

// Moves walks down from places[walk]. extra_step(place, key) is added to each step. Its loops
// would lose their registers if they were inlined.
template <class Key, class ExtraStep>
struct Walker {
  const PackedNode<Key>* nodes;
  const Key* strip;
  Place* places;
  ExtraStep extra_step;

  // Moves a tree's first rows some steps, and lists those that have not arrived. Neighbouring rows
  // need no registers of their own, which makes this quicker than `advance`.
  [[gnu::noinline]] Walk* start(std::size_t tree, std::size_t n_rows, Walk* kept) const {
    const Walker own = *this;
    for (std::size_t row = 0; row < n_rows; row += kTeam) {
      const std::size_t first = (tree * kStripRows) + row;
      const Key* keys = own.strip + row;
      const auto key_of = [&](std::size_t i, std::size_t column) {
        optimization_barrier(keys);
        return (keys + i)[column];
      };
      kept = own.move_team([=](std::size_t i) { return first + i; }, key_of, kept);
    }
    return kept;
  }

  // Moves the listed walks some steps, and drops those that arrive. Returns the list's new end.
  [[gnu::noinline]] Walk* advance(Walk* begin, Walk* end) const {
    const Walker own = *this;
    // The last team is filled up with copies, which go the same way.
    for (; (end - begin) % kTeam != 0; ++end) *end = end[-1];
    Walk* kept = begin;
    for (const Walk* team = begin; team < end; team += kTeam) {
      std::array<const Key*, kTeam> rows;
#pragma GCC unroll kTeam
      for (std::size_t i = 0; i < kTeam; ++i) {
        rows[i] = own.strip + (team[i] % kStripRows);
        optimization_barrier(rows[i]);
      }
      kept =
          own.move_team([=](std::size_t i) { return team[i]; },
                        [&](std::size_t i, std::size_t column) { return rows[i][column]; }, kept);
    }
    return kept;
  }

  void finish(Walk* begin, Walk* end) const {
    while (begin != end) end = advance(begin, end);
  }

  template <class WalkOf, class KeyOf>
  [[gnu::always_inline]] Walk* move_team(WalkOf walk_of, KeyOf key_of, Walk* kept) const {
    std::array<std::size_t, kTeam> at;
#pragma GCC unroll kTeam
    for (std::size_t i = 0; i < kTeam; ++i) at[i] = places[walk_of(i)];
#pragma GCC unroll kSteps
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll kTeam
      for (std::size_t i = 0; i < kTeam; ++i) {
        const Key key = key_of(i, nodes[at[i]].column);
        // An index scales by eight for nothing, so an address that both loads share is a waste.
        if constexpr (sizeof(PackedNode<Key>) == 8) optimization_barrier(at[i]);
        at[i] = extra_step(at[i], key) + place_after(nodes[at[i]], key);
      }
    }
    // Stops the compiler from holding the walks' numbers all this while.
    std::atomic_signal_fence(std::memory_order_seq_cst);
#pragma GCC unroll kTeam
    for (std::size_t i = 0; i < kTeam; ++i) {
      optimization_barrier(at[i]);
      places[walk_of(i)] = at[i];
    }
    std::size_t n_kept = 0;
#pragma GCC unroll kTeam
    for (std::size_t i = 0; i < kTeam; ++i) {
      kept[n_kept] = walk_of(i);
      n_kept += static_cast<std::size_t>(at[i] < place_after<Key>(nodes[at[i]], 0));
    }
    return kept + n_kept;
  }
};

}  // namespace

std::size_t packed_level_bytes(const model::Tree& tree) {
  if (tree.level_offsets.size() == 1) return 0;
  std::size_t bytes = 0;
  for (const model::Node& node : tree.nodes) {
    if (node.kind() == model::NodeKind::subset) bytes += table_length(level_set(tree, node));
  }
  return bytes;
}

template <class Key>
void PackedTrees<Key>::pack(const model::Forest& forest, std::size_t begin, std::size_t end,
                            KeyTile<Key>& tile, double walked_share) {
  kernels_ = &simd::chosen_kernels<PredictKernels>().of<Key>();
  std::size_t n_places = 0;
  for (std::size_t t = begin; t < end; ++t) n_places += forest[t].nodes.size();
  nodes_.at_least(n_places);
  slots_.at_least(n_places);
  crowns_.resize(end - begin);
  lookups_.clear();
  // Nodes without a level set look up this first entry.
  goes_right_.assign(1, 0);

  has_slots_ = forest.outputs.is_classification && forest.outputs.n_slots() <= kMixedLeaf;
  Place root = 0;
  for (std::size_t t = begin; t < end; ++t) {
    const model::Tree& tree = forest[t];
    kernels_->pack(tree.nodes.data(), tree.nodes.size(), root, tile.mirror(), &nodes_[root],
                   &slots_[root]);
    if (!tree.has_only_thresholds()) {
      lookups_.resize(n_places);
      pack_level_sets(tree, root, tile);
    }
    Crown& crown = crowns_[t - begin];
    crown.root = root;
    choose_crown(tree, walked_share, crown);
    root += tree.nodes.size();
  }
}

template <class Key>
void PackedTrees<Key>::pack_level_sets(const model::Tree& tree, Place root, KeyTile<Key>& tile) {
  for (NodeId id = 0; id < tree.nodes.size(); ++id) {
    const model::Node& node = tree.nodes[id];
    if (node.kind() != model::NodeKind::subset) continue;
    const Span<const model::Level> set = level_set(tree, node);
    const std::size_t first = goes_right_.size();
    const std::size_t length = table_length(set);
    goes_right_.resize(first + length, node.missing_goes_right);
    for (const model::Level level : set) goes_right_[first + level] = 1 - node.missing_goes_right;
    lookups_[root + id] = {
        static_cast<std::uint32_t>(first),
        static_cast<std::uint32_t>(length - 1),
    };
    const auto link = LinkFor<Key>{root + node.left} << kKeyBits<Key>;
    std::memcpy(&nodes_[root + id].link, &link, sizeof link);
    nodes_[root + id].column = tile.level_column(node.feature);
  }
}

// A split joins the crown if, to judge by the training rows, enough rows come by to repay it.
template <class Key>
void PackedTrees<Key>::choose_crown(const model::Tree& tree, double walked_share,
                                    Crown& crown) const {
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

  std::vector<Place>& exits = crown.exits;
  crown.splits.clear();
  exits.assign(1, 0);
  for (std::uint32_t group = 0; group < exits.size(); ++group) {
    while (crown.splits.size() < kMaxCrownSplits) {
      const NodeId id = exits[group];
      const model::Node& node = tree.nodes[id];
      if (node.kind() != model::NodeKind::threshold || tree.row_counts[id] < min_rows) break;
      const PackedNode<Key>& packed = nodes_[crown.root + id];
      const auto bound =
          (LinkFor<Key>{crown.root + node.left + 1} << kKeyBits<Key>)-link_of(packed);
      if (bound > std::numeric_limits<Key>::max()) break;
      crown.splits.push_back({static_cast<Key>(bound), packed.column, group});
      exits[group] = node.left;
      exits.push_back(node.left + 1);
      __builtin_prefetch(&tree.row_counts[tree.nodes[node.left + 1].left]);
    }
  }
  crown.is_whole_tree = (2 * crown.splits.size()) + 1 == tree.nodes.size();
  for (Place& exit : exits) exit += crown.root;
}

template <class Key>
void PackedTrees<Key>::route_rows(const Key* strip, std::size_t n_rows, NodeId* leaves) const {
  sift(strip, leaves);
  with_walker(strip, leaves, [&](const auto& walker) {
    WalkList walks;
    Walk* end = walks.data();
    for (std::size_t t = 0; t < crowns_.size(); ++t) {
      if (!crowns_[t].is_whole_tree) end = walker.start(t, n_rows, end);
    }
    walker.finish(walks.data(), end);
  });
  to_nodes(leaves);
}

template <class Key>
void PackedTrees<Key>::route_listed(const Key* strip, Span<const Walk> walks,
                                    NodeId* leaves) const {
  sift(strip, leaves);
  if (!std::all_of(crowns_.begin(), crowns_.end(),
                   [](const Crown& crown) { return crown.is_whole_tree; })) {
    with_walker(strip, leaves, [&](const auto& walker) {
      WalkList own;
      walker.finish(own.data(), std::copy(walks.begin(), walks.end(), own.data()));
    });
  }
  to_nodes(leaves);
}

template <class Key>
void PackedTrees<Key>::sift(const Key* strip, Place* places) const {
  for (const Crown& crown : crowns_) {
    std::array<Key, kStripRows> groups;
    kernels_->sift(strip, crown.splits.data(), crown.splits.size(), groups.data());
    const Place* exits = crown.exits.data();
#pragma GCC unroll 8
    for (std::size_t row = 0; row < kStripRows; ++row) {
      Place exit = exits[groups[row]];
      optimization_barrier(exit);
      places[row] = exit;
    }
    places += kStripRows;
  }
}

template <class Key>
template <class Use>
void PackedTrees<Key>::with_walker(const Key* strip, Place* places, Use use) const {
  const auto none = [](std::size_t /*place*/, Key /*key*/) { return 0U; };
  const auto by_level = [lookups = lookups_.data(), table = goes_right_.data()](std::size_t place,
                                                                                Key key) {
    return table[lookups[place].first + std::min<std::uint64_t>(key, lookups[place].last_level)];
  };
  if (lookups_.empty()) return use(Walker<Key, decltype(none)>{nodes_.data(), strip, places, none});
  use(Walker<Key, decltype(by_level)>{nodes_.data(), strip, places, by_level});
}

template <class Key>
void PackedTrees<Key>::to_nodes(Place* places) const {
  for (const Crown& crown : crowns_) {
    const Place root = crown.root;
    for (std::size_t row = 0; row < kStripRows; ++row) places[row] -= root;
    places += kStripRows;
  }
}

template class PackedTrees<std::uint8_t>;
template class PackedTrees<std::uint32_t>;
template class PackedTrees<std::uint64_t>;

}  // namespace gapforest::predict
