// There are two orders of work. By tree: a tile of rows goes through one tree after another, so
// that both stay in cache. By row: one row goes through all the trees together, for calls with few
// rows, and for rows so wide that few fit in a tile.
#include "predict/route.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "predict/sieve.hpp"
#include "predict/tile.hpp"
#include "predict/walk.hpp"

namespace gapforest {
namespace {

// Fewer rows than this cannot hide each other's waits for memory.
constexpr std::size_t kMinTileRows = 32;
// Leaves room for a tree in the L2 cache.
constexpr std::size_t kTileBytes = std::size_t{384} << 10U;
// Each tile brings every tree into cache anew; with large trees, a larger tile repays that.
constexpr std::size_t kTileBytesPerTreeByte = 3;
constexpr std::size_t kMaxTileBytes = std::size_t{16} << 20U;
// Starting a thread takes about as long as this many walks.
constexpr std::size_t kWalksPerThread = 4096;

struct Plan {
  bool by_row;
  Blocks blocks;
  std::size_t threads;
};

Plan make_plan(const Forest& forest, const Matrix& features, std::size_t max_threads) {
  const std::size_t n_rows = shape_of(features).n_rows;
  const std::size_t threads =
      std::clamp<std::size_t>(n_rows * forest.size() / kWalksPerThread, 1, max_threads);
  const std::size_t tree_bytes = forest[0].nodes.size() * sizeof(Node);
  const std::size_t tile_bytes =
      std::clamp(kTileBytesPerTreeByte * tree_bytes, kTileBytes, kMaxTileBytes);
  const std::size_t fitting_rows = tile_bytes / tile_row_bytes(features);
  const bool by_row = std::min(fitting_rows, divide_up(n_rows, threads)) < kMinTileRows;
  // Equal blocks, and as many for each thread.
  const std::size_t n_rounds = divide_up(n_rows, threads * (by_row ? kMinTileRows : fitting_rows));
  return {by_row, {n_rows, divide_up(n_rows, n_rounds * threads)}, threads};
}

// One thread's scratch space.
class Router {
 public:
  Router(const Forest& forest, const Matrix& features, const Plan& plan, const RowLeaves* known,
         Tasks& tasks)
      : forest_(&forest),
        known_(known),
        tasks_(&tasks),
        reader_(features, plan.by_row ? 1 : plan.blocks.length),
        walks_(plan.by_row ? forest.size() : plan.blocks.length),
        leaves_(walks_.size()) {}

  void route_by_tree(std::size_t begin, std::size_t end, const Receiver& receive) {
    const Tile tile = reader_.read(begin, end);
    // The sieve needs a copy of the tile, which costs about a walk for this many columns.
    constexpr std::size_t kColumnsPerWalk = 8;
    const bool may_sift = forest_->n_features <= kColumnsPerWalk * forest_->size();
    bool is_sieve_filled = false;
    for (std::size_t t = 0; t < forest_->size(); ++t) {
      const Tree& tree = (*forest_)[t];
      const std::size_t count = choose_walks(tile.n_rows, t, begin, 1);
      if (may_sift && Sieve::suits(tree, tile.n_rows, count)) {
        if (!std::exchange(is_sieve_filled, true)) sieve_.fill(tile, forest_->n_features);
        sieve_.sift(tree, leaves_.data());
        tasks_->checkpoint(tile.n_rows);
      } else {
        walk(
            tile, count, tree.has_only_thresholds(), [&](std::uint32_t) { return &tree; },
            [nodes = tree.nodes.data()](std::uint32_t) { return nodes; },
            [](std::uint32_t row) { return row; });
      }
      receive({t, begin, {leaves_.data(), tile.n_rows}});
    }
  }

  void route_by_row(std::size_t begin, std::size_t end, const Receiver& receive) {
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
          choose_walks(n_trees, 0, begin + i, known_ == nullptr ? 0 : known_->n_rows);
      walk(
          tile, count, has_only_thresholds, [&](std::uint32_t t) { return &(*forest_)[t]; },
          [roots = roots_.data()](std::uint32_t t) { return roots[t]; },
          [](std::uint32_t) { return 0; });
      for (std::size_t t = 0; t < n_trees; ++t) block_leaves_[(t * n_rows) + i] = leaves_[t];
    }
    for (std::size_t t = 0; t < n_trees; ++t) {
      receive({t, begin, {&block_leaves_[t * n_rows], n_rows}});
    }
  }

 private:
  // Lists the walks, out of `count`, whose leaf is not known, and returns their number. The cell of
  // the first is (tree, row), and the others follow at intervals of `stride`.
  std::size_t choose_walks(std::size_t count, std::size_t tree, std::size_t row,
                           std::size_t stride) {
    std::uint32_t* walks = walks_.data();
    if (known_ == nullptr) {
      std::iota(walks, walks + count, 0);
      return count;
    }
    const RowLeaves::Cell* cells = known_->of_tree(tree) + row;
    std::size_t n_chosen = 0;
    for (std::size_t i = 0; i < count; ++i) {
      walks[n_chosen] = static_cast<std::uint32_t>(i);
      n_chosen += static_cast<std::size_t>(cells[i * stride] == RowLeaves::kUnrouted);
    }
    return n_chosen;
  }

  // Takes the first `count` listed walks. The functions give a walk's tree, nodes and row of
  // `tile`.
  template <class TreeOf, class NodesOf, class RowOf>
  void walk(const Tile& tile, std::size_t count, bool has_only_thresholds, TreeOf tree_of,
            NodesOf nodes_of, RowOf row_of) {
    const auto start = [walks = walks_.data()](std::size_t i) { return Cursor{walks[i], 0}; };
    const auto walk_cells = [&](auto cells) {
      with_constant(splits_of(has_only_thresholds, tile.has_missing), [&](auto splits) {
        const auto next = [=](std::uint32_t walk, const Node& node) {
          return child_of<decltype(splits)::value>(*tree_of(walk), node, cells.row(row_of(walk)));
        };
        walk_together(count, start, nodes_of, next, leaves_.data(), *tasks_);
      });
    };
    std::visit(walk_cells, tile.cells);
  }

  const Forest* forest_;
  const RowLeaves* known_;
  Tasks* tasks_;
  TileReader reader_;
  Sieve sieve_;
  std::vector<std::uint32_t> walks_;
  std::vector<NodeId> leaves_;
  // Only by row: the nodes of each tree, and the block's leaves as trees x rows.
  std::vector<const Node*> roots_;
  std::vector<NodeId> block_leaves_;
};

}  // namespace

void route(const Forest& forest, const Matrix& features, const Execution& execution,
           const Receiver& receive, const RowLeaves* known) {
  const Shape shape = shape_of(features);
  require(forest.size() > 0 && forest.n_features > 0, "The forest has no trees or no features.");
  require(shape.n_columns == forest.n_features,
          "X does not have the number of features that the forest was trained on.");
  require(known == nullptr || (known->n_rows == shape.n_rows && known->n_trees == forest.size()),
          "The leaf samples do not have one cell for each tree and row of X.");
  if (shape.n_rows == 0) return;

  const Plan plan = make_plan(forest, features, execution.threads);
  const Execution limited{plan.threads, execution.poll, execution.progress};
  parallel_for(limited, plan.blocks.count(), [&](Tasks& tasks) {
    Router router(forest, features, plan, known, tasks);
    while (const auto block = tasks.next()) {
      const std::size_t begin = plan.blocks.begin(*block);
      const std::size_t end = plan.blocks.end(*block);
      if (plan.by_row) {
        router.route_by_row(begin, end, receive);
      } else {
        router.route_by_tree(begin, end, receive);
      }
    }
  });
}

}  // namespace gapforest
