#include "split/fetch/column_reader.hpp"

#include <algorithm>
#include <array>
#include <type_traits>

#include "base/code_path.hpp"
#include "base/prefetch.hpp"

namespace gapforest::split {
namespace {

const CodePath kByRowPath("split.fetch.by_row");
const CodePath kShortRowsPath("split.fetch.short_rows");
const CodePath kByColumnPath("split.fetch.by_column");

// What may be expected to stay in the L2 cache.
constexpr std::size_t kCacheBytes = 1U << 19U;

std::size_t features_drawn(const Problem& problem) {
  return std::min(problem.options.max_features, problem.table.columns.size());
}

// If the table has both layouts, a node is read by row once its rows fit the cache, or once they
// are fewer bytes than the drawn columns that it would otherwise stream through.
std::size_t by_row_limit(const Problem& problem) {
  // Columns are read in order, which makes their bytes about this many times cheaper.
  constexpr std::size_t kColumnBonus = 2;
  const data::Table& table = problem.table;
  if (table.by_row.size() == 0) return 0;
  if (table.by_column.size() == 0) return kUnlimited;
  const std::size_t row_bytes = table.row_stride * table.width;
  const std::size_t column_bytes =
      std::min<std::size_t>(features_drawn(problem), kMaxBatch) * table.n_rows() * table.width;
  return std::max(column_bytes / kColumnBonus, kCacheBytes) / row_bytes;
}

// Some columns of the column-major copy, and where the node's codes in each are to go.
template <class Cell>
struct ColumnCells {
  std::array<const Cell*, kMaxBatch> sources;
  std::array<Code*, kMaxBatch> targets;
  int count;
};

// Loads kColumns at a time: they share the load of each row's number, and their cache misses
// overlap. The last column stands in for any that a group lacks.
template <int kColumns, class Cell>
void load_columns(const ColumnCells<Cell>& cells, const RowId* rows, int n_rows) {
  for (int first = 0; first < cells.count; first += kColumns) {
    std::array<const Cell*, kColumns> sources{};
    std::array<Code*, kColumns> targets{};
    for (int k = 0; k < kColumns; ++k) {
      const int j = std::min(first + k, cells.count - 1);
      sources[k] = cells.sources[j];
      targets[k] = cells.targets[j];
    }
    for (std::ptrdiff_t i = 0; i < n_rows; ++i) {
      const std::ptrdiff_t row = rows[i];
      for (int k = 0; k < kColumns; ++k) targets[k][i] = sources[k][row];
    }
  }
}

}  // namespace

ColumnReader::ColumnReader(const Problem& problem, bool allows_sparse)
    : table_(&problem.table),
      kernels_(&simd::chosen_kernels<FetchKernels>()),
      sparse_(problem.table, features_drawn(problem), allows_sparse),
      by_row_limit_(by_row_limit(problem)) {}

void ColumnReader::start_node(const NodeRows& rows) {
  // A batch should be small enough to be still in the cache when it is searched.
  constexpr std::size_t kCachedCells = 1U << 16U;
  // But each batch that is read by row fetches all the rows again. There, only memory limits it.
  constexpr std::size_t kMaxCells = 1U << 22U;
  constexpr std::size_t kMinBatch = 4;
  rows_ = rows.numbers;
  batch_.n_rows = count_ = rows.count;
  const auto count = static_cast<std::size_t>(count_);
  reads_by_row_ = count < by_row_limit_;
  const std::size_t cells = reads_by_row_ ? kMaxCells : kCachedCells;
  batch_size_ = count * kMaxBatch <= cells ? kMaxBatch : std::max(cells / count, kMinBatch);
  // An odd number of cache lines, so that the columns of a batch use different cache sets.
  stride_ = (divide_up(count + 1, kPadding) | 1U) * kPadding;
  if (!table_->entry_starts.empty()) sparse_.start_node(rows);
}

void ColumnReader::prefetch(Span<const FeatureId> features) const {
  // The processor notices by itself that a longer column is being read.
  constexpr std::size_t kShortColumn = 8 * kCacheLine;
  if (table_->width == 0) {
    sparse_.prefetch(features);
    return;
  }
  if (reads_by_row_) return;
  const std::size_t length = table_->n_rows() * table_->width;
  const std::size_t stride = table_->column_stride() * table_->width;
  for (const FeatureId feature : features) {
    const std::uint8_t* column = &table_->by_column[feature * stride];
    if (count_ <= kPadding && count_ * kCacheLine < length) {
      for (int i = 0; i < count_; ++i) prefetch_line(column + (rows_[i] * table_->width));
    } else if (length <= kShortColumn) {
      for (std::size_t i = 0; i < length; i += kCacheLine) prefetch_line(column + i);
    }
  }
}

Batch& ColumnReader::read(Span<const FeatureId> features) {
  const int n_columns = batch_.n_columns = static_cast<int>(features.size);
  const std::size_t stride = stride_;
  const std::size_t room = (n_columns * stride) + kPadding;
  Code* codes = codes_.at_least(room);
  std::copy_n(features.data, n_columns, batch_.features);
  batch_.sparse = 0;
  const bool has_entries = !table_->entry_starts.empty();
  const auto is_read_from_entries = [&](FeatureId feature) {
    return table_->columns[feature].has_entries &&
           (table_->width == 0 || static_cast<int>(table_->entries_of(feature).size) < count_);
  };
  if (reads_by_row_ &&
      !(has_entries && std::all_of(features.begin(), features.end(), is_read_from_entries))) {
    for (int j = 0; j < n_columns; ++j) batch_.codes[j] = codes + (j * stride);
    read_by_row();
    return batch_;
  }
  std::int32_t* indices = has_entries ? indices_.at_least(room) : nullptr;
  // A sparse column takes only the room that it needs, so that more of them stay in the cache.
  std::size_t used = 0;
  ColumnSet dense = 0;
  for (int j = 0; j < n_columns; ++j) {
    if (sparse_.is_known_empty(features[j])) {
      // Any code will do for a constant column, except that of NaN.
      batch_.set(j, {codes, 0, indices, {data::kNoCode, data::kNoCode}});
    } else if (has_entries && is_read_from_entries(features[j])) {
      const NodeColumn column = sparse_.read(features[j], indices + used, codes + used);
      batch_.set(j, column);
      used += column.is_sparse() ? divide_up(column.count, kPadding) * kPadding : stride;
    } else {
      batch_.codes[j] = codes + used;
      dense |= only(j);
      used += stride;
    }
  }
  read_by_column(dense);
  return batch_;
}

void ColumnReader::read_by_row() {
  // A smaller node finds most of its rows in the cache, where its parent left them.
  constexpr int kLargeNode = 512;
  const RowCells cells{
      table_->by_row.data(),
      table_->row_stride * table_->width,
      static_cast<int>(table_->width),
      count_ > kLargeNode && table_->by_row.size() > kCacheBytes,
  };
  kByRowPath.mark();
  if (cells.width <= 2 && cells.length <= data::kShortRow) {
    kShortRowsPath.mark();
    kernels_->read_short_rows(cells, rows_, batch_);
  } else {
    // Longer rows cause enough misses at once to keep the memory busy without prefetching.
    load_rows(cells.prefetches && cells.length <= kCacheLine);
  }
}

// Loads all features from a few rows at a time, so that each row is brought into the cache once.
// The last few may lie in the node's padding.
void ColumnReader::load_rows(bool prefetches) {
  // Ranges are taken after each this many rows, while their codes are still in the L1 cache.
  constexpr int kChunk = 256;
  constexpr int kRows = 8;
  constexpr int kRowsAhead = 32;
  static_assert(kRows <= kPadding);
  const int prefetch_end = prefetches ? count_ - kRowsAhead : 0;
  const Span<const FeatureId> features{batch_.features, static_cast<std::size_t>(batch_.n_columns)};
  table_->visit(table_->by_row, [&, length = table_->row_stride, rows = rows_, count = count_,
                                 codes = codes_.data(), stride = stride_](const auto* by_row) {
    for (int begin = 0; begin < count; begin += kChunk) {
      const int end = std::min(begin + kChunk, count);
      for (int first = begin; first < end; first += kRows) {
        for (int i = first; i < std::min(first + kRows, prefetch_end); ++i) {
          prefetch_line(by_row + (rows[i + kRowsAhead] * length));
        }
        std::array<decltype(by_row), kRows> starts{};
        for (int i = 0; i < kRows; ++i) starts[i] = by_row + (rows[first + i] * length);
        Code* column = codes + first;
        for (const std::size_t feature : features) {
          for (int i = 0; i < kRows; ++i) column[i] = starts[i][feature];
          column += stride;
        }
      }
      kernels_->extend_ranges(batch_.codes, batch_.n_columns, begin, end, batch_.lows,
                              batch_.highs);
    }
  });
}

void ColumnReader::read_by_column(ColumnSet columns) {
  if (columns == 0) return;
  kByColumnPath.mark();
  std::array<Code, kMaxBatch> lows;
  std::array<Code, kMaxBatch> highs;
  table_->visit(table_->by_column, [&](const auto* by_column) {
    ColumnCells<std::decay_t<decltype(*by_column)>> cells;
    cells.count = 0;
    const std::size_t length = table_->column_stride();
    for_each_column(columns, [&](int j) {
      cells.sources[cells.count] = by_column + (batch_.features[j] * length);
      cells.targets[cells.count++] = batch_.codes[j];
    });
    if (cells.count == 1) {
      load_columns<1>(cells, rows_, count_);
    } else {
      load_columns<4>(cells, rows_, count_);
    }
    kernels_->extend_ranges(cells.targets.data(), cells.count, 0, count_, lows.data(),
                            highs.data());
  });
  int next = 0;
  for_each_column(columns, [&](int j) {
    batch_.lows[j] = lows[next];
    batch_.highs[j] = highs[next++];
  });
}

}  // namespace gapforest::split
