// A tile's rows are turned into keys once. A few trees at a time are packed for it, as many as stay
// in the L2 cache, and each strip of the tile goes through all of those.
#include <array>
#include <vector>

#include "predict/packed_trees.hpp"
#include "predict/routing.hpp"

namespace gapforest::predict {
namespace {

// Of packed trees. Leaves room for a strip in the half of L2 that a thread can count on.
constexpr std::size_t kMaxGroupBytes = std::size_t{320} << 10U;
// A group shares the cost of fetching each strip, which is slight if the table is narrow.
constexpr std::size_t kGroupBytesPerStripByte = 3;
// Trees are packed anew for each tile, so it has several rows for each node, within these sizes.
constexpr std::size_t kMinTileBytes = std::size_t{256} << 10U;
constexpr std::size_t kMaxTileBytes = std::size_t{4} << 20U;

// The share of the rows that is taken through each tree, to judge by the first.
double walked_share(const Routing& routing) {
  // Above this, picking out the unknown rows costs more than taking the known ones along.
  constexpr double kMostPicked = 0.75;
  // A forest that leaves no row out still pays for its crowns.
  constexpr double kLeast = 0.01;
  if (routing.known == nullptr) return 1;
  const double n_known = (*routing.forest)[0].row_counts[0];
  const double share = 1 - (n_known / static_cast<double>(routing.n_rows()));
  return share > kMostPicked ? 1 : std::max(share, kLeast);
}

std::size_t mean_node_count(const model::Forest& forest) {
  std::size_t n_nodes = 0;
  for (const auto& tree : forest.trees) n_nodes += tree->nodes.size();
  return divide_up(n_nodes, forest.size());
}

// The most rows in a tile of keys of this size.
std::size_t tile_rows(const model::Forest& forest, std::size_t key_bytes) {
  constexpr std::size_t kRowsPerNode = 4;
  const std::size_t row_bytes = divide_up(forest.n_features * key_bytes, kBlockBytes) * kBlockBytes;
  const std::size_t bytes =
      std::clamp(kRowsPerNode * mean_node_count(forest) * row_bytes, kMinTileBytes, kMaxTileBytes);
  return divide_up(bytes, row_bytes * kStripRows) * kStripRows;
}

// One thread's scratch space for one type of key.
template <class Key>
class KeyRouter {
 public:
  KeyRouter(const Routing& routing, Tasks& tasks)
      : routing_(&routing),
        tasks_(&tasks),
        max_rows_(tile_rows(*routing.forest, sizeof(Key))),
        walked_share_(walked_share(routing)),
        tile_(*routing.features) {}

  // Routes rows from `begin` on, for as long as Key suits them. Returns the first that is left.
  std::size_t route(std::size_t begin, std::size_t end) {
    while (begin < end) {
      const std::size_t n_rows = divide_up(end - begin, divide_up(end - begin, max_rows_));
      if (!tile_.read(begin, begin + n_rows)) break;
      for (std::size_t tree = 0; tree < routing_->forest->size();) {
        const std::size_t n_trees = pack_group(tree);
        route_group(tree, n_trees, begin, n_rows);
        tree += n_trees;
      }
      begin += n_rows;
    }
    return begin;
  }

 private:
  // Packs trees from `first` on, and returns how many.
  std::size_t pack_group(std::size_t first) {
    const model::Forest& forest = *routing_->forest;
    const std::size_t strip_bytes = forest.n_features * kStripRows * sizeof(Key);
    const std::size_t max_bytes = std::min(kMaxGroupBytes, kGroupBytesPerStripByte * strip_bytes);
    std::size_t count = 0;
    for (std::size_t bytes = 0; first + count < forest.size(); ++count) {
      const std::size_t n_nodes = forest[first + count].nodes.size();
      bytes += n_nodes * sizeof(PackedNode<Key>);
      if (count == kMaxPackedTrees || (count > 0 && bytes > max_bytes)) break;
      tasks_->checkpoint(n_nodes);
    }
    group_.pack(forest, first, first + count, tile_, walked_share_);
    return count;
  }

  void route_group(std::size_t first_tree, std::size_t n_trees, std::size_t first_row,
                   std::size_t n_rows) {
    // Steps in a walk, roughly.
    constexpr std::size_t kWorkPerWalk = 16;
    const Blocks strips{n_rows, kStripRows};
    std::array<NodeId, kMaxPackedTrees * kStripRows> leaves;
    for (std::size_t s = 0; s < strips.count(); ++s) {
      const std::size_t row = first_row + strips.begin(s);
      const std::size_t count = strips.end(s) - strips.begin(s);
      if (walked_share_ == 1) {
        group_.route_rows(tile_.strip(s), count, leaves.data());
      } else {
        std::array<Walk, kMaxPackedTrees * kStripRows> walks;
        std::size_t n_walks = 0;
        for (std::size_t t = 0; t < n_trees; ++t) {
          n_walks += routing_->choose_walks(count, first_tree + t, row, 1, &walks[n_walks],
                                            static_cast<Walk>(t * kStripRows));
        }
        group_.route_listed(tile_.strip(s), {walks.data(), n_walks}, leaves.data());
      }
      for (std::size_t t = 0; t < n_trees; ++t) {
        (*routing_->receive)(
            {first_tree + t, row, {&leaves[t * kStripRows], count}, group_.slots(t)});
      }
      tasks_->checkpoint(n_trees * kStripRows * kWorkPerWalk);
    }
  }

  const Routing* routing_;
  Tasks* tasks_;
  std::size_t max_rows_;
  double walked_share_;
  KeyTile<Key> tile_;
  PackedTrees<Key> group_;
};

}  // namespace

bool suits_packing(const Routing& routing) {
  // What packing saves a walk pays for packing this many nodes, or for keying this many columns.
  constexpr double kNodesPerWalk = 12;
  constexpr double kColumnsPerWalk = 32;
  // Level sets become tables with an entry for each level, which must not dwarf the nodes.
  constexpr std::size_t kLevelBytesPerNode = 128;
  constexpr std::size_t kMaxLevelBytes = std::size_t{64} << 20U;

  const model::Forest& forest = *routing.forest;
  const double share = walked_share(routing);
  if (std::holds_alternative<SparseMatrix>(*routing.features) ||
      routing.rows_per_thread() < kStripRows / 4 ||
      forest.n_features * kStripRows * sizeof(double) > kMaxTileBytes ||
      static_cast<double>(forest.n_features) >
          kColumnsPerWalk * share * static_cast<double>(forest.size())) {
    return false;
  }
  // The size of the keys is not known yet; this lies between the two usual ones.
  constexpr std::size_t kKeyBytes = 2;
  const std::size_t n_rows = std::min(routing.rows_per_thread(), tile_rows(forest, kKeyBytes));
  if (static_cast<double>(mean_node_count(forest)) >
      kNodesPerWalk * share * static_cast<double>(n_rows)) {
    return false;
  }
  return std::all_of(forest.trees.begin(), forest.trees.end(), [&](const auto& tree) {
    const std::size_t allowed = kLevelBytesPerNode * std::max(tree->nodes.size(), n_rows);
    return tree->projections.empty() && tree->nodes.size() <= kMaxPlaces &&
           packed_level_bytes(*tree) <= std::min(allowed, kMaxLevelBytes);
  });
}

void route_packed(const Routing& routing) {
  const Blocks blocks = routing.blocks(tile_rows(*routing.forest, 1));
  parallel_for(routing.execution, blocks.count(), [&](Tasks& tasks) {
    KeyRouter<std::uint8_t> bytes(routing, tasks);
    KeyRouter<std::uint32_t> floats(routing, tasks);
    KeyRouter<std::uint64_t> doubles(routing, tasks);
    while (const auto block = tasks.next()) {
      // The narrowest keys that will do. Those that will not mostly give up at the first rows.
      const std::size_t end = blocks.end(*block);
      std::size_t row = bytes.route(blocks.begin(*block), end);
      row = floats.route(row, end);
      row = doubles.route(row, end);
      require(row == end, kInfiniteFeature);
    }
  });
}

}  // namespace gapforest::predict
