#include "data/table.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <type_traits>

#include "base/radix_sort.hpp"

namespace gapforest {
namespace {

// Unsigned keys that sort as the values do, with NaN first.
template <class Real>
struct SortKey {
  using Key = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;
  static constexpr Key kSign = Key{1} << ((8 * sizeof(Key)) - 1);
  static constexpr Key kMissing = 0;
  static constexpr Key kZero = kSign;

  static Key of(Real value) {
    Key bits;
    std::memcpy(&bits, &value, sizeof bits);
    const Key key = (bits & kSign) != 0 ? ~bits : bits | kSign;
    return std::isnan(value) ? kMissing : key;
  }

  static Real value(Key key) {
    const Key bits = (key & kSign) != 0 ? key ^ kSign : ~key;
    Real value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }
};

// Ranks one column at a time. Zeros are never sorted, which serves sparse matrices and images.
template <class Real>
class ColumnEncoder {
  using Keys = SortKey<Real>;
  using Key = typename Keys::Key;
  using Cell = Keyed<Key>;

 public:
  explicit ColumnEncoder(std::size_t n_rows) : n_rows_(n_rows), cells_(n_rows), spare_(n_rows) {}

  // cell(i) is the row and value of the i-th of `count` cells, by rising row; the rest are zero.
  // Unless `needs_codes` is set, a column that is mostly zero gets only entries.
  template <class GetCell>
  Column encode(std::size_t count, GetCell cell, bool needs_codes) {
    // With more than one cell in this many filled, a code for every row takes no more memory.
    constexpr std::size_t kSparseRatio = 8;
    std::size_t n_cells = 0;
    Cell* cells = cells_.data();
    for (std::size_t i = 0; i < count; ++i) {
      const auto [row, value] = cell(i);
      std::memcpy(&cells[n_cells].key, &value, sizeof(Real));
      cells[n_cells].index = row;
      n_cells += static_cast<std::size_t>(value != 0);
    }
    for (Cell& kept : Span<Cell>{cells, n_cells}) {
      Real value;
      std::memcpy(&value, &kept.key, sizeof value);
      kept.key = Keys::of(value);
    }
    const Span<Cell> sorted{radix_sort(cells, spare_.data(), n_cells), n_cells};

    Column column;
    rank(sorted, column);
    column.has_entries = n_cells * kSparseRatio < n_rows_;
    if (needs_codes || !column.has_entries) store_codes(sorted, column);
    if (column.has_entries) store_entries(sorted, column);
    return column;
  }

 private:
  // Replaces each key by its code and fills in the column's values.
  void rank(Span<Cell> sorted, Column& column) {
    Real* values = values_.at_least(sorted.size + 2);
    values[kMissingCode] = static_cast<Real>(kNaN);
    Code code = kMissingCode;
    auto previous = Keys::kMissing;
    const auto rank_range = [&](Cell* first, Cell* last) {
      for (; first != last; ++first) {
        code += static_cast<Code>(first->key != previous);
        previous = std::exchange(first->key, code);
        values[code] = Keys::value(previous);
      }
    };
    Cell* positive = std::partition_point(sorted.begin(), sorted.end(),
                                          [](const Cell& cell) { return cell.key < Keys::kZero; });
    rank_range(sorted.begin(), positive);
    if (sorted.size < n_rows_) {
      column.zero_code = ++code;
      values[code] = 0;
    }
    rank_range(positive, sorted.end());

    column.counts_from_zero = sorted.size == 0 || sorted[0].key != kMissingCode;
    for (Code each = kLeastCode; each <= code && column.counts_from_zero; ++each) {
      column.counts_from_zero = static_cast<double>(values[each]) == each - kLeastCode;
    }
    if constexpr (std::is_same_v<Real, float>) {
      column.narrow_values.assign(values, values + code + 1);
    } else {
      column.wide_values.assign(values, values + code + 1);
    }
  }

  // Reorders `cells`, which lie in one of the two buffers.
  void store_entries(Span<Cell> cells, Column& column) {
    for (Cell& cell : cells) cell = {static_cast<Key>(cell.index), static_cast<RowId>(cell.key)};
    Cell* spare = cells.data == cells_.data() ? spare_.data() : cells_.data();
    column.entries.reserve(cells.size);
    for (const Cell& cell : Span<Cell>{radix_sort(cells.data, spare, cells.size), cells.size}) {
      column.entries.push_back({static_cast<RowId>(cell.key), cell.index});
    }
  }

  void store_codes(Span<Cell> cells, Column& column) const {
    const bool has_missing = cells.size > 0 && cells[0].key == kMissingCode;
    const Code base = has_missing ? kMissingCode : kLeastCode;
    column.codes = PackedCodes(n_rows_, {base, static_cast<Code>(column.n_codes()) - 1});
    column.codes.visit([&](auto* codes) {
      using Packed = std::remove_pointer_t<decltype(codes)>;
      std::fill_n(codes, n_rows_, static_cast<Packed>(column.zero_code - base));
      for (const Cell& cell : cells) codes[cell.index] = static_cast<Packed>(cell.key - base);
    });
  }

  std::size_t n_rows_;
  Buffer<Cell> cells_;
  Buffer<Cell> spare_;
  Buffer<Real> values_;
};

template <class T>
void encode_columns(const DenseMatrix<T>& matrix, const std::vector<RowId>& rows,
                    const Execution& execution, Table& table) {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  constexpr std::size_t kMaxGroup = 16;
  constexpr std::size_t kRowsAhead = 16;
  // Neighbouring columns share cache lines, so they are fetched together; but every thread should
  // get several groups.
  const std::size_t share = matrix.n_columns / (4 * execution.threads);
  const Blocks groups{
      matrix.n_columns,
      matrix.column_stride == 1 ? std::clamp<std::size_t>(share, 1, kMaxGroup) : 1,
  };
  const std::size_t n_rows = rows.size();
  // Odd in cache lines, or the columns of a group could compete for one cache set.
  const std::size_t stride = (divide_up(n_rows, kCacheLine) | 1U) * kCacheLine;

  parallel_for(execution, groups.count(), [&](Tasks& tasks) {
    ColumnEncoder<Real> encoder(n_rows);
    const Buffer<T> copy(groups.length * stride);
    while (const auto group = tasks.next()) {
      const std::size_t first = groups.begin(*group);
      const std::size_t count = groups.end(*group) - first;
      const T* corner = matrix.data + (static_cast<std::ptrdiff_t>(first) * matrix.column_stride);
      const std::ptrdiff_t row_stride = matrix.row_stride;
      T* const copied = copy.data();
      for (std::size_t i = 0; i < n_rows; ++i) {
        const T* ahead = corner + (rows[std::min(i + kRowsAhead, n_rows - 1)] * row_stride);
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + count - 1);
        const T* cells = corner + (rows[i] * row_stride);
        for (std::size_t j = 0; j < count; ++j) copied[(j * stride) + i] = cells[j];
      }
      for (std::size_t j = 0; j < count; ++j) {
        const auto cell = [values = copied + (j * stride)](std::size_t i) {
          return std::pair(static_cast<RowId>(i), static_cast<Real>(values[i]));
        };
        table.columns[first + j] = encoder.encode(n_rows, cell, true);
        tasks.checkpoint(n_rows);
      }
    }
  });
}

void encode_columns(const SparseMatrix& matrix, const std::vector<RowId>& rows,
                    const Execution& execution, Table& table) {
  constexpr std::size_t kColumnsPerTask = 64;

  const auto for_each_cell = [&](auto visit) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const std::size_t row = rows[i];
      matrix.for_each_cell(row, row + 1, [&](std::size_t, std::size_t column, double value) {
        visit(static_cast<RowId>(i), column, value);
      });
    }
  };
  // Shifted by one, so that filling each column leaves starts[c] at the start of column c.
  std::vector<std::size_t> starts(matrix.n_columns + 2);
  for_each_cell([&](RowId, std::size_t column, double) { ++starts[column + 2]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::pair<RowId, double>> cells(starts.back());
  for_each_cell([&](RowId row, std::size_t column, double value) {
    cells[starts[column + 1]++] = {row, value};
  });

  const Blocks groups{matrix.n_columns, kColumnsPerTask};
  parallel_for(execution, groups.count(), [&](Tasks& tasks) {
    ColumnEncoder<double> encoder(rows.size());
    while (const auto group = tasks.next()) {
      for (std::size_t column = groups.begin(*group); column < groups.end(*group); ++column) {
        const std::size_t count = starts[column + 1] - starts[column];
        const auto cell = [&](std::size_t i) { return cells[starts[column] + i]; };
        table.columns[column] = encoder.encode(count, cell, false);
        tasks.checkpoint(count);
      }
    }
  });
}

void add_row_copy(const Execution& execution, Table& table) {
  // A longer row is no denser in drawn features than a column is in a small node's rows.
  constexpr std::size_t kMaxRowBytes = 4096;
  constexpr std::size_t kRowsPerTask = 256;

  CodeRange range{kLeastCode, kLeastCode};
  for (const Column& column : table.columns) {
    if (!column.has_codes()) return;
    range.low = std::min(range.low, column.codes.base);
    range.high = std::max(range.high, static_cast<Code>(column.n_codes()) - 1);
  }
  const std::size_t n_columns = table.columns.size();
  if (n_columns * PackedCodes::width_for(range) > kMaxRowBytes) return;

  table.by_row = PackedCodes(table.n_rows * n_columns, range);
  parallel_blocks(execution, {table.n_rows, kRowsPerTask}, [&](std::size_t begin, std::size_t end) {
    table.by_row.visit([&](auto* by_row) {
      using Packed = std::remove_pointer_t<decltype(by_row)>;
      for (std::size_t j = 0; j < n_columns; ++j) {
        const PackedCodes& column = table.columns[j].codes;
        column.visit([=, offset = column.base - range.low](const auto* codes) {
          for (std::size_t row = begin; row < end; ++row) {
            by_row[(row * n_columns) + j] = static_cast<Packed>(codes[row] + offset);
          }
        });
      }
    });
  });
}

}  // namespace

Table encode(const Matrix& matrix, const std::vector<RowId>& rows, const Execution& execution) {
  Table table;
  table.n_rows = rows.size();
  table.columns.resize(shape_of(matrix).n_columns);
  std::visit([&](const auto& view) { encode_columns(view, rows, execution, table); }, matrix);
  const std::vector<Column>& columns = table.columns;
  table.has_entries =
      std::any_of(columns.begin(), columns.end(), std::mem_fn(&Column::has_entries));
  add_row_copy(execution, table);
  return table;
}

}  // namespace gapforest
