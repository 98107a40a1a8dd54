#include "predict/sparse/router.hpp"

#include <limits>
#include <utility>
#include <vector>

#include "base/code_path.hpp"
#include "base/prefetch.hpp"
#include "predict/sparse/column_block.hpp"

namespace gapforest::predict {
namespace {

const CodePath kSparsePath("predict.sparse");
const CodePath kSearchPath("predict.sparse.search");

// The stored cells of a block, which should about fit the L2 cache.
constexpr std::size_t kBlockCells = std::size_t{1} << 18U;
constexpr std::size_t kMinBlockRows = 1024;
constexpr std::size_t kMaxBlockRows = 16384;
using Index = ColumnBlock::Index;
static_assert(kMaxBlockRows <= std::numeric_limits<Index>::max());

// One thread's router. The rows at a node are a segment of the permutation `order_`, and
// `positions_` is its inverse, so that any row can be tested for membership, or moved, in constant
// time.
class SparseRouter {
 public:
  SparseRouter(const RouteJob& job, std::size_t max_rows, Tasks& tasks)
      : job_(&job),
        tasks_(&tasks),
        order_(max_rows),
        positions_(max_rows),
        found_(max_rows + 1),
        leaves_(max_rows) {}

  void route(std::size_t begin, std::size_t end) {
    const std::size_t n_rows = end - begin;
    columns_.read(std::get<SparseMatrix>(*job_->features), begin, end);
    for (std::size_t t = 0; t < job_->forest->size(); ++t) {
      const auto count =
          static_cast<std::uint32_t>(job_->list_unknown(n_rows, t, begin, 1, order_.data()));
      std::fill_n(positions_.begin(), n_rows, count);
      for (std::uint32_t i = 0; i < count; ++i) positions_[order_[i]] = i;
      descend((*job_->forest)[t], count);
      (*job_->sink)({t, begin, {leaves_.data(), n_rows}});
    }
  }

 private:
  // The rows order_[begin .. end), which have reached `node`.
  struct Segment {
    NodeId node;
    std::uint32_t begin;
    std::uint32_t end;
  };

  // Sets `leaves_` for the first `count` rows of `order_`. The loop follows the side that zero
  // takes; the rows that go the other way wait on a stack.
  void descend(const model::Tree& tree, std::uint32_t count) {
    // With this many rows nearly every node is visited, so prefetch all their columns.
    if (tree.nodes.size() <= 2 * std::size_t{count}) {
      for (const model::Node& node : tree.nodes) prefetch_line(columns_[node.feature].rows);
    }
    pending_.assign(1, {0, 0, count});
    while (!pending_.empty()) {
      Segment segment = pending_.back();
      pending_.pop_back();
      while (segment.begin < segment.end && !tree.nodes[segment.node].is_leaf()) {
        const model::Node& node = tree.nodes[segment.node];
        const auto goes_right = [&](double value) {
          return tree.goes_right(node, [value](FeatureId) { return value; });
        };
        const bool zero_goes_right = goes_right(0);
        const std::uint32_t end = segment.end;
        split_off(segment, columns_[node.feature],
                  [&](double value) { return goes_right(value) != zero_goes_right; });
        if (segment.end < end) {
          pending_.push_back({node.left + static_cast<NodeId>(!zero_goes_right), segment.end, end});
        }
        segment.node = node.left + static_cast<NodeId>(zero_goes_right);
      }
      for (std::uint32_t i = segment.begin; i < segment.end; ++i) leaves_[order_[i]] = segment.node;
    }
  }

  // Swaps to the end of `segment` the rows for whose stored value leaves_zero(value) holds, and
  // shortens it to exclude them. It finds the stored cells of the segment by scanning the column,
  // or, if the segment is far shorter, by a binary search for each row.
  template <class LeavesZero>
  void split_off(Segment& segment, const ColumnBlock::Column& column, LeavesZero leaves_zero) {
    // Searching the column for a row takes about as long as reading this many of its cells.
    constexpr std::size_t kCellsPerSearch = 32;
    const std::uint32_t size = segment.end - segment.begin;
    Index* found = found_.data();
    std::size_t n_found = 0;
    if (column.size <= kCellsPerSearch * size) {
      const Index* positions = positions_.data();
#pragma GCC unroll 4
      for (std::uint32_t entry = 0; entry < column.size; ++entry) {
        found[n_found] = entry;
        n_found += static_cast<std::size_t>(positions[column.rows[entry]] - segment.begin < size);
      }
      tasks_->checkpoint(1 + column.size);
    } else {
      kSearchPath.mark();
      for (std::uint32_t i = segment.begin; i < segment.end; ++i) {
        const std::uint32_t entry = column.find(order_[i]);
        found[n_found] = entry;
        n_found += static_cast<std::size_t>(column.rows[entry] == order_[i]);
      }
      tasks_->checkpoint(kCellsPerSearch * size);
    }
    for (const std::uint32_t entry : Span<Index>{found, n_found}) {
      if (!leaves_zero(column.values[entry])) continue;
      const std::uint32_t row = column.rows[entry];
      const std::uint32_t last = order_[--segment.end];
      std::swap(order_[positions_[row]], order_[segment.end]);
      std::swap(positions_[row], positions_[last]);
    }
  }

  const RouteJob* job_;
  Tasks* tasks_;
  ColumnBlock columns_;
  std::vector<Index> order_;
  // By row, its index in `order_`; past the end for a row that is not routed.
  std::vector<Index> positions_;
  // The entries of the current column whose rows are in the current segment.
  std::vector<Index> found_;
  std::vector<Segment> pending_;
  std::vector<NodeId> leaves_;
};

Blocks blocks_of(const RouteJob& job) {
  const auto& matrix = std::get<SparseMatrix>(*job.features);
  const std::size_t row_cells = 1 + (matrix.offsets[matrix.n_rows] / matrix.n_rows);
  return job.blocks(std::clamp(kBlockCells / row_cells, kMinBlockRows, kMaxBlockRows));
}

}  // namespace

bool suits_sparse(const RouteJob& job) {
  // Fewer rows share too few splits to gain from going down together.
  constexpr std::size_t kMinRows = 64;
  // In a fuller table, too many rows move at each split.
  constexpr std::size_t kMinColumnsPerCell = 32;
  // A block costs time and memory for every column, stored or not.
  constexpr std::size_t kColumnsPerWalk = 16;
  constexpr std::size_t kMaxColumns = std::size_t{1} << 22U;

  const auto* matrix = std::get_if<SparseMatrix>(job.features);
  if (matrix == nullptr) return false;
  const model::Forest& forest = *job.forest;
  const std::size_t n_rows = blocks_of(job).length;
  const auto n_cells = static_cast<std::size_t>(matrix->offsets[matrix->n_rows]);
  const bool fits_offsets =
      std::min(n_cells, n_rows * matrix->n_columns) <= std::numeric_limits<std::uint32_t>::max();
  return n_rows >= kMinRows && fits_offsets &&
         n_cells * kMinColumnsPerCell <= matrix->n_rows * matrix->n_columns &&
         matrix->n_columns <= std::min(kMaxColumns, kColumnsPerWalk * n_rows * forest.size()) &&
         std::all_of(forest.trees.begin(), forest.trees.end(),
                     [](const auto& tree) { return tree->projections.empty(); });
}

void route_sparse(const RouteJob& job) {
  kSparsePath.mark();
  const Blocks blocks = blocks_of(job);
  parallel_for(job.execution, blocks.count(), [&](Tasks& tasks) {
    SparseRouter router(job, blocks.length, tasks);
    while (const auto block = tasks.next()) router.route(blocks.begin(*block), blocks.end(*block));
  });
}

}  // namespace gapforest::predict
