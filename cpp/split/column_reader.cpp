#include "split/column_reader.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "base/search.hpp"

namespace gapforest::split {
namespace {

// What may be expected to stay in the second-level cache.
constexpr std::size_t kCacheBytes = 1U << 19U;

// The codes of this many rows are still in the first-level cache when their ranges are taken.
constexpr int kChunk = 256;

// With both copies of the table, rows are read once all that a subtree needs of them fits the
// cache. Long rows also pay earlier if a column is so long that a node's cells share no lines.
std::size_t by_row_limit(const Problem& problem) {
  // Columns are read in order, which makes their bytes about this much cheaper.
  constexpr std::size_t kColumnBonus = 2;
  const data::Table& table = problem.table;
  if (table.by_row.size() == 0) return 0;
  if (table.by_column.size() == 0) return kUnlimited;
  const std::size_t n_drawn = std::min(problem.options.max_features, table.columns.size());
  const std::size_t row_bytes = table.row_stride * table.width;
  const std::size_t column_bytes =
      std::min<std::size_t>(n_drawn, kMaxBatch) * table.n_rows() * table.width;
  return std::max(column_bytes / kColumnBonus, kCacheBytes) / row_bytes;
}

}  // namespace

void expand(const NodeColumn& column, int n_rows, Code* target) {
  if (column.places == nullptr) {
    std::copy_n(column.codes, n_rows, target);
    return;
  }
  std::fill_n(target, n_rows, column.range.low);
  for (int i = 0; i < column.count; ++i) target[column.places[i]] = column.codes[i];
}

ColumnReader::ColumnReader(const Problem& problem)
    : table_(&problem.table),
      kernels_(problem.kernels),
      by_row_limit_(by_row_limit(problem)),
      n_drawn_(std::min(problem.options.max_features, table_->columns.size())) {}

void ColumnReader::start_node(const NodeRows& node) {
  // A batch should still be in the cache when it is searched. But each batch that is read by row
  // fetches all the rows again, and short rows have few features to draw; so there the limit is
  // only one on memory. A sparse table has no rows at all.
  constexpr std::size_t kCachedCells = 1U << 16U;
  constexpr std::size_t kMostCells = 1U << 22U;
  constexpr std::size_t kLeastBatch = 4;
  rows_ = node.rows;
  batch_.count = count_ = node.count;
  const auto count = static_cast<std::size_t>(count_);
  reads_by_row_ = count < by_row_limit_;
  const bool has_short_rows = table_->row_stride * table_->width <= data::kShortRow;
  const std::size_t cells = reads_by_row_ || has_short_rows ? kMostCells : kCachedCells;
  batch_size_ = count * kMaxBatch <= cells ? kMaxBatch : std::max(cells / count, kLeastBatch);
  // An odd number of cache lines, so that the columns of a batch use different cache sets.
  stride_ = (divide_up(count + 1, kPadding) | 1U) * kPadding;
  is_numbered_ = false;
  if (const auto* matrix = std::get_if<SparseMatrix>(&table_->source)) mark_present(*matrix);
}

// Most columns of a sparse table have no entry in a small node. Its rows tell which, at less cost
// than the columns would.
void ColumnReader::mark_present(const SparseMatrix& matrix) {
  // About the cost of looking through one column, in entries marked.
  constexpr std::size_t kColumnCost = 64;
  const std::size_t entries_a_row = 1 + (table_->entries.size() / table_->n_rows());
  knows_present_ = count_ * entries_a_row < n_drawn_ * kColumnCost;
  if (!knows_present_) return;
  if (++mark_ == 0 || marks_.empty()) {
    marks_.assign(matrix.n_columns, 0);
    mark_ = 1;
  }
  std::uint16_t* marks = marks_.data();
  const std::uint16_t mark = mark_;
  for (int i = 0; i < count_; ++i) {
    const std::size_t row = table_->source_rows[rows_[i]];
    matrix.for_each_cell(row, row + 1,
                         [=](auto, std::size_t column, auto) { marks[column] = mark; });
  }
}

void ColumnReader::announce(Span<const FeatureId> features) const {
  // Beyond this, the processor sees that a column is being read, and fetches it unasked.
  constexpr std::size_t kShortColumn = 8 * kCacheLine;
  if (table_->width == 0) {
    if (knows_present_) return;
    for (const FeatureId feature : features) {
      __builtin_prefetch(&table_->columns[feature]);
      __builtin_prefetch(table_->entries_of(feature).data);
    }
    return;
  }
  if (reads_by_row_) return;
  const std::size_t length = table_->n_rows() * table_->width;
  const std::size_t stride = table_->column_stride() * table_->width;
  for (const FeatureId feature : features) {
    const std::uint8_t* column = &table_->by_column[feature * stride];
    if (count_ <= kPadding && count_ * kCacheLine < length) {
      for (int i = 0; i < count_; ++i) __builtin_prefetch(column + (rows_[i] * table_->width));
    } else if (length <= kShortColumn) {
      for (std::size_t i = 0; i < length; i += kCacheLine) __builtin_prefetch(column + i);
    }
  }
}

Batch& ColumnReader::read(Span<const FeatureId> features, bool allow_lists) {
  const int size = batch_.size = static_cast<int>(features.size);
  const std::size_t stride = stride_;
  const std::size_t room = (size * stride) + kPadding;
  Code* codes = codes_.at_least(room);
  std::copy_n(features.data, size, batch_.features);
  batch_.lists = 0;
  const auto has_short_list = [&](FeatureId feature) {
    return table_->columns[feature].has_entries &&
           (table_->width == 0 || static_cast<int>(table_->entries_of(feature).size) < count_);
  };
  const bool may_list = !table_->entry_starts.empty();
  if (reads_by_row_ &&
      !(may_list && std::all_of(features.begin(), features.end(), has_short_list))) {
    for (int j = 0; j < size; ++j) batch_.codes[j] = codes + (j * stride);
    read_by_row();
    return batch_;
  }
  std::int32_t* places = may_list ? places_.at_least(room) : nullptr;
  // Lists are packed, so that they stay in the cache.
  std::size_t used = 0;
  ColumnSet unread = 0;
  for (int j = 0; j < size; ++j) {
    if (knows_present_ && allow_lists && marks_[features[j]] != mark_) {
      // Any code will do for a constant, but that of NaN.
      batch_.set(j, {codes, 0, places, {data::kNoCode, data::kNoCode}});
    } else if (may_list && has_short_list(features[j])) {
      const NodeColumn column = read_entries(features[j], allow_lists, places + used, codes + used);
      batch_.set(j, column);
      used += column.places == nullptr ? stride : divide_up(column.count, kPadding) * kPadding;
    } else {
      batch_.codes[j] = codes + used;
      unread |= only(j);
      used += stride;
    }
  }
  read_by_column(unread);
  return batch_;
}

void ColumnReader::read_by_row() {
  // A smaller node has most of its rows left in the cache by its parent.
  constexpr int kLargeNode = 512;
  // Fewer features are loaded sooner than a long row is shuffled.
  constexpr int kShuffledFeatures = 8;
  const RowCells cells{
      table_->by_row.data(),
      table_->row_stride * table_->width,
      static_cast<int>(table_->width),
      count_ > kLargeNode && table_->by_row.size() > kCacheBytes,
  };
  const bool can_shuffle = kernels_->read_short_rows != nullptr;
  if (can_shuffle && cells.length <= data::kShortRow) {
    kernels_->read_short_rows(cells, rows_, batch_);
  } else if (can_shuffle && cells.width <= 2 && batch_.size >= kShuffledFeatures) {
    kernels_->read_long_rows(cells, rows_, batch_);
  } else {
    // Rows of one cache line are too few misses each to keep the memory busy by themselves.
    load_rows(cells.fetches_ahead && cells.length <= kCacheLine);
  }
}

// Fetches all features from a few rows at a time, so that each row is brought into cache once.
void ColumnReader::load_rows(bool fetches_ahead) {
  constexpr int kRows = 8;
  constexpr int kRowsAhead = 32;
  const int fetch_end = fetches_ahead ? count_ - kRowsAhead : 0;
  const Span<const FeatureId> features{batch_.features, static_cast<std::size_t>(batch_.size)};
  table_->visit(table_->by_row, [&, length = table_->row_stride, rows = rows_, count = count_,
                                 codes = codes_.data(), stride = stride_](const auto* by_row) {
    for (int begin = 0; begin < count; begin += kChunk) {
      const int end = std::min(begin + kChunk, count);
      for (int first = begin; first < end; first += kRows) {
        for (int i = first; i < std::min(first + kRows, fetch_end); ++i) {
          __builtin_prefetch(by_row + (rows[i + kRowsAhead] * length));
        }
        std::array<decltype(by_row), kRows> starts{};
        for (int i = 0; i < kRows; ++i) starts[i] = by_row + (rows[first + i] * length);
        Code* column = codes + first;
        for (const std::size_t feature : features) {
          for (int i = 0; i < kRows; ++i) column[i] = starts[i][feature];
          column += stride;
        }
      }
      kernels_->cover(batch_.codes, batch_.size, begin, end, batch_.lows, batch_.highs);
    }
  });
}

void ColumnReader::read_by_column(ColumnSet columns) {
  // Rows may lie close enough for shuffles if a node has one in this many, since classes are apart.
  constexpr std::size_t kCloseRatio = 40;
  if (columns == 0) return;
  ColumnCells cells;
  cells.count = 0;
  cells.width = static_cast<int>(table_->width);
  const std::size_t length = table_->column_stride() * table_->width;
  for_each_column(columns, [&](int j) {
    cells.sources[cells.count] = &table_->by_column[batch_.features[j] * length];
    cells.targets[cells.count++] = batch_.codes[j];
  });
  const bool are_close = kernels_->read_close_cells != nullptr && cells.width <= 2 &&
                         count_ >= kPadding && count_ * kCloseRatio > table_->n_rows();
  const int chunk = are_close ? kChunk : count_;
  std::array<Code, kMaxBatch> lows;
  std::array<Code, kMaxBatch> highs;
  for (int begin = 0; begin < count_; begin += chunk) {
    const int end = std::min(begin + chunk, count_);
    if (are_close) {
      kernels_->read_close_cells(cells, rows_, begin, end);
    } else {
      load_cells(cells);
    }
    kernels_->cover(cells.targets, cells.count, begin, end, lows.data(), highs.data());
  }
  int next = 0;
  for_each_column(columns, [&](int j) {
    batch_.lows[j] = lows[next];
    batch_.highs[j] = highs[next++];
  });
}

// Four columns share each look at a row's number, and wait for the memory together.
void ColumnReader::load_cells(const ColumnCells& cells) const {
  constexpr int kGroup = 4;
  table_->visit(table_->by_column, [&, rows = rows_, count = count_](const auto* by_column) {
    for (int first = 0; first < cells.count; first += kGroup) {
      std::array<decltype(by_column), kGroup> sources{};
      std::array<Code*, kGroup> targets{};
      for (int g = 0; g < kGroup; ++g) {
        const int j = std::min(first + g, cells.count - 1);
        sources[g] = reinterpret_cast<decltype(by_column)>(cells.sources[j]);
        targets[g] = cells.targets[j];
      }
      for (std::ptrdiff_t i = 0; i < count; ++i) {
        const std::ptrdiff_t row = rows[i];
        for (int g = 0; g < kGroup; ++g) targets[g][i] = sources[g][row];
      }
    }
  });
}

NodeColumn ColumnReader::read_entries(FeatureId feature, bool allow_list, std::int32_t* places,
                                      Code* codes) {
  const int n_listed = list_entries(table_->entries_of(feature), places, codes);
  const Code zero = table_->columns[feature].zero_code;
  data::CodeRange range =
      n_listed > 0 ? kernels_->range_of(codes, n_listed) : data::CodeRange{zero, zero};
  if (n_listed == count_) return {codes, count_, nullptr, range};
  range = {std::min(range.low, zero), std::max(range.high, zero)};
  if (allow_list && range.low == zero) return {codes, n_listed, places, range};
  Code* listed = listed_.at_least(n_listed);
  std::copy_n(codes, n_listed, listed);
  expand({listed, n_listed, places, {zero, zero}}, count_, codes);
  return {codes, count_, nullptr, range};
}

// Writes the places and codes of the entries that are in the node, and returns their number.
int ColumnReader::list_entries(Span<const data::Entry> entries, std::int32_t* places, Code* codes) {
  // About the cost of a binary search, in entries scanned.
  constexpr std::size_t kSearchCost = 32;
  int n_listed = 0;
  if (count_ * kSearchCost < entries.size) {
    for (int i = 0; i < count_; ++i) {
      const auto is_before = [&, row = rows_[i]](int entry) { return entries[entry].row < row; };
      const data::Entry entry =
          entries[partition_point(static_cast<int>(entries.size) - 1, is_before)];
      places[n_listed] = i;
      codes[n_listed] = entry.code;
      n_listed += static_cast<int>(entry.row == rows_[i]);
    }
    return n_listed;
  }
  if (!is_numbered_) number_rows();
  const std::uint32_t first = first_number_;
  const std::uint32_t* number_of = number_of_.data();
  for (const data::Entry entry : entries) {
    const std::uint32_t number = number_of[entry.row];
    places[n_listed] = static_cast<std::int32_t>(number - first);
    codes[n_listed] = entry.code;
    n_listed += static_cast<int>(number >= first);
  }
  return n_listed;
}

void ColumnReader::number_rows() {
  if (number_of_.empty() || next_number_ > std::numeric_limits<std::uint32_t>::max() - count_) {
    number_of_.assign(table_->n_rows(), 0);
    next_number_ = 1;
  }
  const std::uint32_t first = first_number_ = next_number_;
  next_number_ += count_;
  std::uint32_t* number_of = number_of_.data();
#pragma GCC unroll 4
  for (int i = 0, count = count_; i < count; ++i) number_of[rows_[i]] = first + i;
  is_numbered_ = true;
}

}  // namespace gapforest::split
