// There are two orders of work. By tree: a tile of rows goes through one tree after another, so
// that both stay in cache. By row: one row goes through all the trees together, for calls with few
// rows, and for rows so wide that few fit in a tile.
#include <algorithm>
#include <vector>

#include "predict/routing.hpp"
#include "predict/tile.hpp"
#include "predict/walk.hpp"

namespace gapforest::predict {
namespace {

// Fewer rows than this cannot hide each other's waits for memory.
constexpr std::size_t kMinTileRows = 32;
// Leaves room for a tree in the L2 cache.
constexpr std::size_t kTileBytes = std::size_t{384} << 10U;
// Each tile brings every tree into cache anew; with large trees, a larger tile repays that.
constexpr std::size_t kTileBytesPerTreeByte = 3;
constexpr std::size_t kMaxTileBytes = std::size_t{16} << 20U;

struct Plan {
  bool by_row;
  Blocks blocks;
};

Plan make_plan(const Routing& routing) {
  const std::size_t tree_bytes = (*routing.forest)[0].nodes.size() * sizeof(model::Node);
  const std::size_t tile_bytes =
      std::clamp(kTileBytesPerTreeByte * tree_bytes, kTileBytes, kMaxTileBytes);
  const std::size_t fitting_rows = tile_bytes / tile_row_bytes(*routing.features);
  const bool by_row = std::min(fitting_rows, routing.rows_per_thread()) < kMinTileRows;
  return {by_row, routing.blocks(by_row ? kMinTileRows : fitting_rows)};
}

// One thread's scratch space.
class Router {
 public:
  Router(const Routing& routing, const Plan& plan, Tasks& tasks)
      : routing_(&routing),
        forest_(routing.forest),
        tasks_(&tasks),
        reader_(*routing.features, plan.by_row ? 1 : plan.blocks.length),
        walks_(plan.by_row ? forest_->size() : plan.blocks.length),
        leaves_(walks_.size()) {}

  void route_by_tree(std::size_t begin, std::size_t end) {
    const Tile tile = reader_.read(begin, end);
    for (std::size_t t = 0; t < forest_->size(); ++t) {
      const model::Tree& tree = (*forest_)[t];
      const std::size_t count = routing_->choose_walks(tile.n_rows, t, begin, 1, walks_.data());
      walk(
          tile, count, tree.has_only_thresholds(), [&](std::uint32_t) { return &tree; },
          [nodes = tree.nodes.data()](std::uint32_t) { return nodes; },
          [](std::uint32_t row) { return row; });
      (*routing_->receive)({t, begin, {leaves_.data(), tile.n_rows}});
    }
  }

  void route_by_row(std::size_t begin, std::size_t end) {
    const std::size_t n_trees = forest_->size();
    const std::size_t n_rows = end - begin;
    bool has_only_thresholds = true;
    roots_.clear();
    for (const auto& tree : forest_->trees) {
      has_only_thresholds = has_only_thresholds && tree->has_only_thresholds();
      roots_.push_back(tree->nodes.data());
    }
    block_leaves_.resize(n_trees * n_rows);
    for (std::size_t i = 0; i < n_rows; ++i) {
      const Tile tile = reader_.read(begin + i, begin + i + 1);
      const std::size_t count =
          routing_->choose_walks(n_trees, 0, begin + i, routing_->n_rows(), walks_.data());
      walk(
          tile, count, has_only_thresholds, [&](std::uint32_t t) { return &(*forest_)[t]; },
          [roots = roots_.data()](std::uint32_t t) { return roots[t]; },
          [](std::uint32_t) { return 0; });
      for (std::size_t t = 0; t < n_trees; ++t) block_leaves_[(t * n_rows) + i] = leaves_[t];
    }
    for (std::size_t t = 0; t < n_trees; ++t) {
      (*routing_->receive)({t, begin, {&block_leaves_[t * n_rows], n_rows}});
    }
  }

 private:
  // Takes the first `count` listed walks. The functions give a walk's tree, nodes and row of
  // `tile`.
  template <class TreeOf, class NodesOf, class RowOf>
  void walk(const Tile& tile, std::size_t count, bool has_only_thresholds, TreeOf tree_of,
            NodesOf nodes_of, RowOf row_of) {
    const auto start = [walks = walks_.data()](std::size_t i) { return Cursor{walks[i], 0}; };
    const auto walk_cells = [&](auto cells) {
      with_constant(splits_of(has_only_thresholds, tile.has_missing), [&](auto splits) {
        const auto next = [=](std::uint32_t walk, const model::Node& node) {
          return child_of<decltype(splits)::value>(*tree_of(walk), node, cells.row(row_of(walk)));
        };
        walk_together(count, start, nodes_of, next, leaves_.data(), *tasks_);
      });
    };
    std::visit(walk_cells, tile.cells);
  }

  const Routing* routing_;
  const model::Forest* forest_;
  Tasks* tasks_;
  TileReader reader_;
  std::vector<std::uint32_t> walks_;
  std::vector<NodeId> leaves_;
  // Only by row: the nodes of each tree, and the block's leaves as trees x rows.
  std::vector<const model::Node*> roots_;
  std::vector<NodeId> block_leaves_;
};

}  // namespace

void route_walking(const Routing& routing) {
  const Plan plan = make_plan(routing);
  parallel_for(routing.execution, plan.blocks.count(), [&](Tasks& tasks) {
    Router router(routing, plan, tasks);
    while (const auto block = tasks.next()) {
      const std::size_t begin = plan.blocks.begin(*block);
      const std::size_t end = plan.blocks.end(*block);
      if (plan.by_row) {
        router.route_by_row(begin, end);
      } else {
        router.route_by_tree(begin, end);
      }
    }
  });
}

}  // namespace gapforest::predict
