#include "split/column_reader.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace gapforest {
namespace {

// With fewer rows than this, all that a subtree needs of the table stays in the cache.
constexpr std::size_t kFewRows = 1400;
constexpr std::size_t kMaxBatchColumns = 32;

// The size of node below which all drawn features are read together. With a row-major copy, that is
// for as long as it touches fewer cache lines than reading each feature's column would.
int batch_limit(const Problem& problem) {
  // Beyond this, the batch itself would leave the cache.
  constexpr std::size_t kMaxBatchCells = 1U << 18U;
  const Table& table = problem.table;
  const std::size_t width = table.by_row.width;
  const std::size_t n_drawn =
      std::min({problem.options.max_features, table.columns.size(), kMaxBatchColumns});
  const std::size_t column_lines = n_drawn * table.n_rows * width / kCacheLine;
  const std::size_t lines_a_row = 1 + divide_up(table.columns.size() * width, kCacheLine);
  const std::size_t limit = std::min(column_lines / lines_a_row, kMaxBatchCells / n_drawn);
  return static_cast<int>(std::max(limit, kFewRows));
}

}  // namespace

void NodeColumn::copy_to(Code* target, int n_rows) const {
  if (places == nullptr) {
    std::copy_n(codes, count, target);
    return;
  }
  std::fill_n(target, n_rows, rest);
  for (int i = 0; i < count; ++i) target[places[i]] = codes[i];
}

ColumnReader::ColumnReader(const Problem& problem)
    : table_(&problem.table),
      batch_limit_(batch_limit(problem)),
      number_of_(table_->has_entries ? table_->n_rows : 0) {}

void ColumnReader::start_node(const NodeRows& node) {
  rows_ = node.rows;
  count_ = node.count;
  // An odd number of cache lines, so that the columns of a batch use different cache sets.
  stride_ = (divide_up(count_ + 1, kPadding) | 1U) * kPadding;
  is_numbered_ = false;
}

// In a wide table, finding a column's cells misses the cache as often as reading them does.
void ColumnReader::announce(Span<const FeatureId> features) const {
  if (table_->by_row.width != 0) return;
  for (const FeatureId feature : features) {
    const Column& column = table_->columns[feature];
    __builtin_prefetch(&column);
    __builtin_prefetch(column.entries.data());
    __builtin_prefetch(&column.zero_code);
  }
}

std::size_t ColumnReader::batch_size() const {
  return count_ < batch_limit_ ? kMaxBatchColumns : 1;
}

const NodeColumn* ColumnReader::read(Span<const FeatureId> features, bool allow_lists) {
  const std::size_t room = (features.size * stride_) + kPadding;
  Code* codes = codes_.at_least(room);
  if (columns_.size() < features.size) columns_.resize(features.size);
  for (std::size_t j = 0; j < features.size; ++j) {
    columns_[j] = {codes + (j * stride_), count_, nullptr, kNoCode};
  }
  if (table_->by_row.width != 0 && count_ < batch_limit_) {
    read_by_row(features);
    return columns_.data();
  }
  for (std::size_t j = 0; j < features.size; ++j) {
    const Column& column = table_->columns[features[j]];
    const bool has_few_entries =
        column.has_entries && static_cast<int>(column.entries.size()) < count_;
    if (!column.has_codes() || has_few_entries) {
      read_sparse(column, allow_lists, places_.at_least(room) + (j * stride_), columns_[j]);
    } else {
      read_by_column(column, columns_[j].codes);
    }
  }
  return columns_.data();
}

// Fetches all features from a few rows at a time, so that each row is brought into cache once.
void ColumnReader::read_by_row(Span<const FeatureId> features) {
  constexpr int kRows = 8;
  const std::size_t length = table_->columns.size();
  table_->by_row.visit([=, base = table_->by_row.base, rows = rows_, count = count_,
                        codes = codes_.data(), stride = stride_](const auto* by_row) {
    for (int first = 0; first < count; first += kRows) {
      std::array<decltype(by_row), kRows> starts{};
      for (int i = 0; i < kRows; ++i) {
        starts[i] = by_row + (rows[std::min(first + i, count - 1)] * length);
      }
      Code* column = codes + first;
      for (const std::size_t feature : features) {
        for (int i = 0; i < kRows; ++i) column[i] = starts[i][feature] + base;
        column += stride;
      }
    }
  });
}

void ColumnReader::read_by_column(const Column& column, Code* codes) const {
  column.codes.visit(
      [codes, base = column.codes.base, rows = rows_, count = count_](const auto* packed) {
#pragma GCC unroll 4
        for (int i = 0; i < count; ++i) codes[i] = packed[rows[i]] + base;
      });
}

void ColumnReader::number_rows() {
  if (next_number_ > std::numeric_limits<std::uint32_t>::max() - count_) {
    std::fill(number_of_.begin(), number_of_.end(), 0);
    next_number_ = 1;
  }
  first_number_ = next_number_;
  next_number_ += count_;
  for (int i = 0, count = count_; i < count; ++i) number_of_[rows_[i]] = first_number_ + i;
  is_numbered_ = true;
}

void ColumnReader::read_sparse(const Column& column, bool allow_list, std::int32_t* places,
                               NodeColumn& out) {
  // About the cost of a binary search, in entries scanned.
  constexpr std::size_t kSearchCost = 32;
  const std::vector<Entry>& entries = column.entries;
  if (count_ * kSearchCost < entries.size()) {
    auto entry = entries.begin();
    for (int i = 0; i < count_; ++i) {
      entry = std::partition_point(entry, entries.end(), [&](Entry e) { return e.row < rows_[i]; });
      const bool is_stored = entry != entries.end() && entry->row == rows_[i];
      out.codes[i] = is_stored ? entry->code : column.zero_code;
    }
    return;
  }

  if (!is_numbered_) number_rows();
  int n_listed = 0;
  const std::uint32_t first = first_number_;
  for (const Entry entry : entries) {
    const std::uint32_t number = number_of_[entry.row];
    places[n_listed] = static_cast<std::int32_t>(number - first);
    out.codes[n_listed] = entry.code;
    n_listed += static_cast<int>(number >= first);
  }
  if (n_listed == count_) return;
  NodeColumn list{out.codes, n_listed, places, column.zero_code};
  const auto is_lower = [&](Code code) { return code < column.zero_code; };
  if (allow_list && std::none_of(list.codes, list.codes + n_listed, is_lower)) {
    out = list;
    return;
  }
  list.codes = listed_.at_least(n_listed);
  std::copy_n(out.codes, n_listed, list.codes);
  list.copy_to(out.codes, count_);
}

}  // namespace gapforest
