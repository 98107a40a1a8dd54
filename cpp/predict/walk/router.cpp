#include "predict/walk/router.hpp"

#include <algorithm>
#include <vector>

#include "base/code_path.hpp"
#include "predict/walk/interleave.hpp"
#include "predict/walk/row_block.hpp"

namespace gapforest::predict {
namespace {

const CodePath kByRowPath("predict.walk.by_row");
const CodePath kByTreePath("predict.walk.by_tree");

// Fewer walks than this cannot hide the latency of memory.
constexpr std::size_t kMinBlockRows = 32;
// A block of this size leaves room for a tree in the L2 cache.
constexpr std::size_t kMinBlockBytes = std::size_t{384} << 10U;
// Every tree is fetched anew for each block, so larger trees get larger blocks.
constexpr std::size_t kBlockBytesPerTreeByte = 3;
constexpr std::size_t kMaxBlockBytes = std::size_t{16} << 20U;

struct Schedule {
  bool by_row;
  Blocks blocks;
};

Schedule choose_schedule(const RouteJob& job) {
  const std::size_t tree_bytes = (*job.forest)[0].nodes.size() * sizeof(model::Node);
  const std::size_t block_bytes =
      std::clamp(kBlockBytesPerTreeByte * tree_bytes, kMinBlockBytes, kMaxBlockBytes);
  const std::size_t fitting_rows = block_bytes / block_row_bytes(*job.features);
  const bool by_row = std::min(fitting_rows, job.rows_per_thread()) < kMinBlockRows;
  return {by_row, job.blocks(by_row ? kMinBlockRows : fitting_rows)};
}

// One thread's router.
class WalkRouter {
 public:
  WalkRouter(const RouteJob& job, const Schedule& schedule, Tasks& tasks)
      : job_(&job),
        forest_(job.forest),
        tasks_(&tasks),
        reader_(*job.features, schedule.by_row ? 1 : schedule.blocks.length),
        walks_(schedule.by_row ? forest_->size() : schedule.blocks.length),
        leaves_(walks_.size()) {}

  void route_by_tree(std::size_t begin, std::size_t end) {
    const RowBlock block = reader_.read(begin, end);
    for (std::size_t t = 0; t < forest_->size(); ++t) {
      const model::Tree& tree = (*forest_)[t];
      const std::size_t count = job_->list_unknown(block.n_rows, t, begin, 1, walks_.data());
      walk(
          block, count, tree.has_only_thresholds(), [&](std::uint32_t) { return &tree; },
          [nodes = tree.nodes.data()](std::uint32_t) { return nodes; },
          [](std::uint32_t row) { return row; });
      (*job_->sink)({t, begin, {leaves_.data(), block.n_rows}});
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
      const RowBlock block = reader_.read(begin + i, begin + i + 1);
      const std::size_t count =
          job_->list_unknown(n_trees, 0, begin + i, job_->n_rows(), walks_.data());
      walk(
          block, count, has_only_thresholds, [&](std::uint32_t t) { return &(*forest_)[t]; },
          [roots = roots_.data()](std::uint32_t t) { return roots[t]; },
          [](std::uint32_t) { return 0; });
      for (std::size_t t = 0; t < n_trees; ++t) block_leaves_[(t * n_rows) + i] = leaves_[t];
    }
    for (std::size_t t = 0; t < n_trees; ++t) {
      (*job_->sink)({t, begin, {&block_leaves_[t * n_rows], n_rows}});
    }
  }

 private:
  // Takes the first `count` of `walks_` to their leaves. A walk is numbered by its row or by its
  // tree; the three functions give its tree, the nodes of that tree, and its row in `block`.
  template <class TreeOf, class NodesOf, class RowOf>
  void walk(const RowBlock& block, std::size_t count, bool has_only_thresholds, TreeOf tree_of,
            NodesOf nodes_of, RowOf row_of) {
    const auto start = [walks = walks_.data()](std::size_t i) { return Cursor{walks[i], 0}; };
    const auto walk_cells = [&](auto cells) {
      with_constant(splits_of(has_only_thresholds, block.has_missing), [&](auto splits) {
        const auto next = [=](std::uint32_t walk, const model::Node& node) {
          return child_of<decltype(splits)::value>(*tree_of(walk), node, cells.row(row_of(walk)));
        };
        walk_together(count, start, nodes_of, next, leaves_.data(), *tasks_);
      });
    };
    std::visit(walk_cells, block.cells);
  }

  const RouteJob* job_;
  const model::Forest* forest_;
  Tasks* tasks_;
  RowBlockReader reader_;
  std::vector<std::uint32_t> walks_;
  std::vector<NodeId> leaves_;
  // Used only by row: the nodes of each tree, and the block's leaves as trees x rows.
  std::vector<const model::Node*> roots_;
  std::vector<NodeId> block_leaves_;
};

}  // namespace

void route_walking(const RouteJob& job) {
  const Schedule schedule = choose_schedule(job);
  (schedule.by_row ? kByRowPath : kByTreePath).mark();
  parallel_for(job.execution, schedule.blocks.count(), [&](Tasks& tasks) {
    WalkRouter router(job, schedule, tasks);
    while (const auto block = tasks.next()) {
      const std::size_t begin = schedule.blocks.begin(*block);
      const std::size_t end = schedule.blocks.end(*block);
      if (schedule.by_row) {
        router.route_by_row(begin, end);
      } else {
        router.route_by_tree(begin, end);
      }
    }
  });
}

}  // namespace gapforest::predict
