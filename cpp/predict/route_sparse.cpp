// In a sparse table, nearly all the rows at a split hold zero and go the same way. So a block of
// rows is partitioned down each tree, and a split moves only the rows that its column stores.
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "predict/routing.hpp"

namespace gapforest::predict {
namespace {

// A block's columns stay in the L2 cache, or nearly.
constexpr std::size_t kBlockCells = std::size_t{1} << 18U;
constexpr std::size_t kMinBlockRows = 1024;
constexpr std::size_t kMaxBlockRows = 16384;
// A row of a block, a position among them, or an entry of one of its columns.
using Index = std::uint16_t;
static_assert(kMaxBlockRows <= std::numeric_limits<Index>::max());

// Some rows of a sparse matrix, by column. Rows are numbered from the first, and rise in a column.
class ColumnBlock {
 public:
  struct Column {
    const Index* rows;
    const double* values;
    std::size_t size;

    // The entry of `row`, if it has one. Without a branch, so that several searches overlap.
    [[nodiscard]] std::uint32_t entry_near(std::uint32_t row) const {
      std::size_t first = 0;
      for (std::size_t length = size; length > 1; length -= length / 2) {
        first += rows[first + (length / 2)] <= row ? length / 2 : 0;
      }
      return static_cast<std::uint32_t>(first);
    }
  };

  // Throws if a value is infinite, or a cell is stored twice: no column may outgrow the block.
  void read(const SparseMatrix& matrix, std::size_t begin, std::size_t end) {
    // Counted two places on: summing moves each start one place back, and filling another.
    offsets_.assign(matrix.n_columns + 2, 0);
    last_rows_.assign(matrix.n_columns, std::numeric_limits<Index>::max());
    matrix.for_each_cell(begin, end, [&](std::size_t row, std::size_t column, double value) {
      require(std::exchange(last_rows_[column], row - begin) != row - begin,
              "The sparse matrix X stores a cell twice; call its sum_duplicates().");
      require(!std::isinf(value), kInfiniteFeature);
      ++offsets_[column + 2];
    });
    std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
    rows_.resize(offsets_.back());
    values_.resize(offsets_.back());
    matrix.for_each_cell(begin, end, [&](std::size_t row, std::size_t column, double value) {
      const std::size_t entry = offsets_[column + 1]++;
      rows_[entry] = static_cast<Index>(row - begin);
      values_[entry] = value;
    });
  }

  [[nodiscard]] Column operator[](std::size_t column) const {
    const std::size_t first = offsets_[column];
    return {rows_.data() + first, values_.data() + first, offsets_[column + 1] - first};
  }

 private:
  std::vector<std::uint32_t> offsets_;
  std::vector<Index> last_rows_;
  std::vector<Index> rows_;
  std::vector<double> values_;
};

// One thread's scratch space.
class ColumnRouter {
 public:
  ColumnRouter(const Routing& routing, std::size_t max_rows, Tasks& tasks)
      : routing_(&routing),
        tasks_(&tasks),
        order_(max_rows),
        positions_(max_rows),
        found_(max_rows + 1),
        leaves_(max_rows) {}

  void route(std::size_t begin, std::size_t end) {
    const std::size_t n_rows = end - begin;
    columns_.read(std::get<SparseMatrix>(*routing_->features), begin, end);
    for (std::size_t t = 0; t < routing_->forest->size(); ++t) {
      const auto count =
          static_cast<std::uint32_t>(routing_->choose_walks(n_rows, t, begin, 1, order_.data()));
      std::fill_n(positions_.begin(), n_rows, count);
      for (std::uint32_t i = 0; i < count; ++i) positions_[order_[i]] = i;
      descend((*routing_->forest)[t], count);
      (*routing_->receive)({t, begin, {leaves_.data(), n_rows}});
    }
  }

 private:
  // The rows order_[begin .. end) have reached `node`.
  struct Party {
    NodeId node;
    std::uint32_t begin;
    std::uint32_t end;
  };

  void descend(const model::Tree& tree, std::uint32_t count) {
    // With this many rows nearly every node is visited. Fetch what they need together.
    if (tree.nodes.size() <= 2 * std::size_t{count}) {
      for (const model::Node& node : tree.nodes) __builtin_prefetch(columns_[node.feature].rows);
    }
    waiting_.assign(1, {0, 0, count});
    while (!waiting_.empty()) {
      Party party = waiting_.back();
      waiting_.pop_back();
      while (party.begin < party.end && !tree.nodes[party.node].is_leaf()) {
        const model::Node& node = tree.nodes[party.node];
        const auto goes_right = [&](double value) {
          return tree.goes_right(node, [value](FeatureId) { return value; });
        };
        const bool zero_goes_right = goes_right(0);
        const std::uint32_t end = party.end;
        move_to_end(party, columns_[node.feature],
                    [&](double value) { return goes_right(value) != zero_goes_right; });
        if (party.end < end) {
          waiting_.push_back({node.left + static_cast<NodeId>(!zero_goes_right), party.end, end});
        }
        party.node = node.left + static_cast<NodeId>(zero_goes_right);
      }
      for (std::uint32_t i = party.begin; i < party.end; ++i) leaves_[order_[i]] = party.node;
    }
  }

  // Takes out of `party` the rows whose value in `column` parts them from zero.
  template <class Parts>
  void move_to_end(Party& party, const ColumnBlock::Column& column, Parts parts) {
    // Searching the column for a row takes about as long as reading this many of its cells.
    constexpr std::size_t kCellsPerSearch = 32;
    const std::uint32_t size = party.end - party.begin;
    Index* found = found_.data();
    std::size_t n_found = 0;
    if (column.size <= kCellsPerSearch * size) {
      const Index* positions = positions_.data();
#pragma GCC unroll 4
      for (std::uint32_t entry = 0; entry < column.size; ++entry) {
        found[n_found] = entry;
        n_found += static_cast<std::size_t>(positions[column.rows[entry]] - party.begin < size);
      }
      tasks_->checkpoint(1 + column.size);
    } else {
      for (std::uint32_t i = party.begin; i < party.end; ++i) {
        const std::uint32_t entry = column.entry_near(order_[i]);
        found[n_found] = entry;
        n_found += static_cast<std::size_t>(column.rows[entry] == order_[i]);
      }
      tasks_->checkpoint(kCellsPerSearch * size);
    }
    for (const std::uint32_t entry : Span<Index>{found, n_found}) {
      if (!parts(column.values[entry])) continue;
      const std::uint32_t row = column.rows[entry];
      const std::uint32_t last = order_[--party.end];
      std::swap(order_[positions_[row]], order_[party.end]);
      std::swap(positions_[row], positions_[last]);
    }
  }

  const Routing* routing_;
  Tasks* tasks_;
  ColumnBlock columns_;
  // The rows to be routed, and by row its index in that order, or one past the last.
  std::vector<Index> order_;
  std::vector<Index> positions_;
  // The entries of a column that belong to a party.
  std::vector<Index> found_;
  std::vector<Party> waiting_;
  std::vector<NodeId> leaves_;
};

Blocks blocks_of(const Routing& routing) {
  const auto& matrix = std::get<SparseMatrix>(*routing.features);
  const std::size_t row_cells = 1 + (matrix.offsets[matrix.n_rows] / matrix.n_rows);
  return routing.blocks(std::clamp(kBlockCells / row_cells, kMinBlockRows, kMaxBlockRows));
}

}  // namespace

bool suits_columns(const Routing& routing) {
  // Fewer rows share too few splits.
  constexpr std::size_t kMinRows = 64;
  // In a fuller table, zero is no longer the rule.
  constexpr std::size_t kMinColumnsPerCell = 32;
  // A block costs time and memory for every column, stored or not.
  constexpr std::size_t kColumnsPerWalk = 16;
  constexpr std::size_t kMaxColumns = std::size_t{1} << 22U;

  const auto* matrix = std::get_if<SparseMatrix>(routing.features);
  if (matrix == nullptr) return false;
  const model::Forest& forest = *routing.forest;
  const std::size_t n_rows = blocks_of(routing).length;
  const auto n_cells = static_cast<std::size_t>(matrix->offsets[matrix->n_rows]);
  const bool fits_offsets =
      std::min(n_cells, n_rows * matrix->n_columns) <= std::numeric_limits<std::uint32_t>::max();
  return n_rows >= kMinRows && fits_offsets &&
         n_cells * kMinColumnsPerCell <= matrix->n_rows * matrix->n_columns &&
         matrix->n_columns <= std::min(kMaxColumns, kColumnsPerWalk * n_rows * forest.size()) &&
         std::all_of(forest.trees.begin(), forest.trees.end(),
                     [](const auto& tree) { return tree->projections.empty(); });
}

void route_by_columns(const Routing& routing) {
  const Blocks blocks = blocks_of(routing);
  parallel_for(routing.execution, blocks.count(), [&](Tasks& tasks) {
    ColumnRouter router(routing, blocks.length, tasks);
    while (const auto block = tasks.next()) router.route(blocks.begin(*block), blocks.end(*block));
  });
}

}  // namespace gapforest::predict
