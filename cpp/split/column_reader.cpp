#include "split/column_reader.hpp"

#include <algorithm>
#include <limits>

#include "split/bisect.hpp"

namespace gapforest {
namespace {

constexpr CodeRange kEmptyRange{kNoCode, kMissingCode};

// Rows are read for as long as that touches fewer cache lines than the drawn columns would.
std::size_t by_row_limit(const Problem& problem) {
  // With fewer rows than this, all that a subtree needs of the table stays in the cache.
  constexpr std::size_t kFewRows = 1400;
  const Table& table = problem.table;
  if (table.by_row.size() == 0) return 0;
  if (table.by_column.size() == 0) return kUnlimited;
  const std::size_t n_drawn = std::min(problem.options.max_features, table.columns.size());
  const std::size_t column_lines =
      std::min<std::size_t>(n_drawn, kMaxBatch) * table.n_rows() * table.width / kCacheLine;
  const std::size_t lines_a_row = 1 + divide_up(table.columns.size() * table.width, kCacheLine);
  return std::max(column_lines / lines_a_row, kFewRows);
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
    : table_(&problem.table), kernels_(problem.kernels), by_row_limit_(by_row_limit(problem)) {}

void ColumnReader::start_node(const NodeRows& node) {
  // A batch should still be in the cache when it is searched. But each batch that is read by row
  // fetches all the rows again, so there the limit is only one on memory.
  constexpr std::size_t kCachedCells = 1U << 16U;
  constexpr std::size_t kMostCells = 1U << 22U;
  constexpr std::size_t kLeastBatch = 4;
  rows_ = node.rows;
  count_ = node.count;
  const auto count = static_cast<std::size_t>(count_);
  reads_by_row_ = count < by_row_limit_;
  const std::size_t cells = reads_by_row_ || table_->width == 0 ? kMostCells : kCachedCells;
  batch_size_ = count * kMaxBatch <= cells ? kMaxBatch : std::max(cells / count, kLeastBatch);
  // An odd number of cache lines, so that the columns of a batch use different cache sets.
  stride_ = (divide_up(count + 1, kPadding) | 1U) * kPadding;
  is_numbered_ = false;
}

// In a wide table, finding a column's cells misses the cache as often as reading them does.
void ColumnReader::announce(Span<const FeatureId> features) const {
  if (table_->width != 0) return;
  for (const FeatureId feature : features) {
    __builtin_prefetch(&table_->columns[feature]);
    __builtin_prefetch(table_->entries_of(feature).data);
  }
}

NodeColumn* ColumnReader::read(Span<const FeatureId> features, bool allow_lists) {
  const std::size_t room = (features.size * stride_) + kPadding;
  Code* codes = codes_.at_least(room);
  const auto has_short_list = [&](FeatureId feature) {
    return table_->columns[feature].has_entries &&
           (table_->width == 0 || static_cast<int>(table_->entries_of(feature).size) < count_);
  };
  const bool may_list = !table_->entry_starts.empty();
  if (reads_by_row_ &&
      !(may_list && std::all_of(features.begin(), features.end(), has_short_list))) {
    for (std::size_t j = 0; j < features.size; ++j) {
      columns_[j] = {codes + (j * stride_), count_, nullptr, kEmptyRange, 0, 0};
    }
    read_by_row(features, columns_.data());
    return columns_.data();
  }
  std::int32_t* places = may_list ? places_.at_least(room) : nullptr;
  // Lists are packed, so that they stay in the cache.
  std::size_t used = 0;
  for (std::size_t j = 0; j < features.size; ++j) {
    NodeColumn& column = columns_[j] = {codes + used, count_, nullptr, kEmptyRange, 0, 0};
    if (has_short_list(features[j])) {
      read_entries(features[j], allow_lists, places + used, column);
    } else {
      read_by_column(features[j], column);
    }
    used += column.places == nullptr ? stride_ : column.count;
  }
  return columns_.data();
}

// Fetches all features from a few rows at a time, so that each row is brought into cache once.
void ColumnReader::read_by_row(Span<const FeatureId> features, NodeColumn* columns) {
  constexpr int kRows = 8;
  // Their codes are still in the first-level cache when their ranges are taken.
  constexpr int kChunk = 256;
  table_->visit(table_->by_row, [&, length = table_->columns.size(), rows = rows_, count = count_,
                                 codes = codes_.data(), stride = stride_](const auto* by_row) {
    for (int begin = 0; begin < count; begin += kChunk) {
      const int end = std::min(begin + kChunk, count);
      for (int first = begin; first < end; first += kRows) {
        std::array<decltype(by_row), kRows> starts{};
        for (int i = 0; i < kRows; ++i) {
          starts[i] = by_row + (rows[std::min(first + i, count - 1)] * length);
        }
        Code* column = codes + first;
        for (const std::size_t feature : features) {
          for (int i = 0; i < kRows; ++i) column[i] = starts[i][feature];
          column += stride;
        }
      }
      kernels_->cover(columns, features.size, begin, end);
    }
  });
}

void ColumnReader::read_by_column(FeatureId feature, NodeColumn& column) const {
  table_->visit(table_->by_column,
                [&, codes = column.codes, rows = rows_, count = count_](const auto* by_column) {
                  const auto* packed = by_column + (feature * table_->column_stride());
#pragma GCC unroll 4
                  for (int i = 0; i < count; ++i) codes[i] = packed[rows[i]];
                });
  kernels_->cover(&column, 1, 0, count_);
}

void ColumnReader::read_entries(FeatureId feature, bool allow_list, std::int32_t* places,
                                NodeColumn& column) {
  const int n_listed = list_entries(table_->entries_of(feature), places, column.codes);
  if (n_listed > 0) kernels_->cover(&column, 1, 0, n_listed);
  if (n_listed == count_) return;
  const Code zero = table_->columns[feature].zero_code;
  const CodeRange range{std::min(column.range.low, zero), std::max(column.range.high, zero)};
  if (allow_list && range.low == zero) {
    column = {column.codes, n_listed, places, range, 0, 0};
    return;
  }
  Code* listed = listed_.at_least(n_listed);
  std::copy_n(column.codes, n_listed, listed);
  expand({listed, n_listed, places, {zero, zero}, 0, 0}, count_, column.codes);
  column = {column.codes, count_, nullptr, range, 0, 0};
}

// Writes the places and codes of the entries that are in the node, and returns their number.
int ColumnReader::list_entries(Span<const Entry> entries, std::int32_t* places, Code* codes) {
  // About the cost of a binary search, in entries scanned.
  constexpr std::size_t kSearchCost = 32;
  int n_listed = 0;
  if (count_ * kSearchCost < entries.size) {
    for (int i = 0; i < count_; ++i) {
      const auto is_before = [&, row = rows_[i]](int entry) { return entries[entry].row < row; };
      const Entry entry = entries[count_leading(static_cast<int>(entries.size) - 1, is_before)];
      places[n_listed] = i;
      codes[n_listed] = entry.code;
      n_listed += static_cast<int>(entry.row == rows_[i]);
    }
    return n_listed;
  }
  if (!is_numbered_) number_rows();
  const std::uint32_t first = first_number_;
  const std::uint32_t* number_of = number_of_.data();
  for (const Entry entry : entries) {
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

}  // namespace gapforest
