// A dense matrix is ranked a few columns at a time: they are copied out of the user's layout, each
// is sorted (ranker.hpp), and their codes are stored in the table's layouts (table.hpp). A sparse
// matrix is ranked in the same way, but keeps only lists of its stored cells. For random
// thresholds, a dense matrix with many distinct values is not sorted at all (grid_encoder.hpp).
#include "data/encode.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <type_traits>

#include "base/code_path.hpp"
#include "base/prefetch.hpp"
#include "data/grid_encoder.hpp"
#include "data/ranker.hpp"
#include "simd/transpose.hpp"

namespace gapforest::data {
namespace {

using Cell = Ranker::Cell;

const CodePath kGridPath("data.grid");
const CodePath kEntriesPath("data.entries");

constexpr Code kByteValues = 256;
// The rows from which the width of the codes is guessed. Fewer would fit in bytes too often by
// chance.
constexpr std::size_t kProbedRows = 4 * std::size_t{kByteValues};
// How far ahead of its use a row of the source is fetched.
constexpr std::size_t kRowsAhead = 16;

std::size_t width_for(Code highest) {
  if (highest < kByteValues) return 1;
  return highest < kByteValues * kByteValues ? 2 : 4;
}

// Fills a table from its source, with one overload for each kind of matrix.
class Encoder {
 public:
  Encoder(Table& table, Need need, const std::vector<bool>& categorical, const Execution& execution)
      : table_(&table),
        rows_(table.source_rows),
        need_(need),
        categorical_(&categorical),
        execution_(&execution) {}

  // The width is not known until all columns are ranked, and the codes are not to be held twice.
  // So the width is guessed, and the work starts again if a column needs more.
  template <class T>
  void operator()(const DenseMatrix<T>& matrix) {
    if (need_ == Need::values) {
      // Ranks are worth their sorting only if they fit one byte, where a grid takes two.
      const bool tries_bytes = rows_.size >= kProbedRows && probe_width(matrix) == 1;
      if (tries_bytes && rank_columns(matrix, 1) == 1) return;
      table_->values = {};
      kGridPath.mark();
      encode_by_grids(*table_, *categorical_, *execution_);
      return;
    }
    std::size_t width = 0;
    std::size_t needed = probe_width(matrix);
    while (needed > width) {
      width = needed;
      needed = rank_columns(matrix, width);
    }
  }

  void operator()(const SparseMatrix& matrix);

 private:
  template <class T>
  using RealFor = std::conditional_t<std::is_same_v<T, double>, double, float>;

  [[nodiscard]] bool is_categorical(std::size_t column) const {
    return !categorical_->empty() && (*categorical_)[column];
  }

  // A ranker gets several threads only if there are fewer columns than threads.
  [[nodiscard]] Ranker make_ranker(Tasks& tasks) const {
    const std::size_t threads = divide_up(execution_->threads, table_->columns.size());
    return Ranker(tasks.nested(threads));
  }

  // A lower bound on the width, from the first rows of the first column.
  template <class T>
  [[nodiscard]] std::size_t probe_width(const DenseMatrix<T>& matrix) const {
    std::vector<RealFor<T>> values(std::min(kProbedRows, rows_.size));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = matrix.at(rows_[i], 0);
    Ranker ranker({});
    ranker.rank<RealFor<T>>({values.data(), values.size()}, false);
    return width_for(ranker.highest());
  }

  template <class Real>
  void rank(Ranker& ranker, std::size_t column, Span<const Real> values);
  template <class T>
  std::size_t rank_columns(const DenseMatrix<T>& matrix, std::size_t width);
  template <class T, class Real>
  void copy_columns(const DenseMatrix<T>& matrix, std::size_t first, std::size_t count,
                    Real* target, std::size_t stride) const;
  template <class Packed>
  void store_column(Ranker& ranker, std::size_t index, Packed* codes,
                    std::vector<std::vector<Entry>>& lists);
  void join_entries(const std::vector<std::vector<Entry>>& lists);
  void spread_entries();

  Table* table_;
  Span<const RowId> rows_;
  Need need_;
  const std::vector<bool>* categorical_;
  const Execution* execution_;
};

// Fills in what the table knows of the column. Its codes are left in `ranker.cells()`.
template <class Real>
void Encoder::rank(Ranker& ranker, std::size_t column, Span<const Real> values) {
  if (is_categorical(column)) std::for_each(values.begin(), values.end(), require_level);
  Column& described = table_->columns[column] = ranker.rank(values, values.size < rows_.size);
  if (need_ == Need::short_ranks) ranker.merge_ranks(described);
  described.highest = ranker.highest();
  const bool keeps_values = need_ == Need::ranks_and_values || need_ == Need::values ||
                            (table_->keeps_byte_values() && width_for(ranker.highest()) == 1);
  if (!keeps_values) return;

  std::vector<double> by_code(ranker.highest() + 1);
  for (const Cell cell : ranker.cells()) by_code[cell.key] = values[cell.index];
  const std::size_t lowest = described.has_missing ? 1 : 0;
  if (need_ == Need::values && lowest < by_code.size()) {
    table_->grids[column] = Grid(by_code[lowest], by_code.back());
  }
  // Small whole numbers, such as pixels, serve as their own codes, and need no table of values.
  const auto is_count = [](double value) { return is_whole_below(value, kByteValues); };
  if (need_ == Need::values && std::all_of(by_code.begin(), by_code.end(), is_count)) {
    described.coding = Coding::counts;
    described.highest = static_cast<Code>(by_code.back());
    for (Cell& cell : ranker.cells()) cell.key = static_cast<Code>(by_code[cell.key]);
  } else {
    table_->values[column] = std::move(by_code);
  }
}

// Returns `width` if all codes fit it. Otherwise gives up, and returns a width to try next.
template <class T>
std::size_t Encoder::rank_columns(const DenseMatrix<T>& matrix, std::size_t width) {
  using Real = RealFor<T>;
  // Neighbouring columns share cache lines, so they are handled together; but every thread should
  // get several groups, and the copies should stay small beside the table.
  constexpr std::size_t kMaxGroup = 32;
  const std::size_t share = matrix.n_columns / (2 * std::max<std::size_t>(execution_->threads, 2));
  const Blocks groups{matrix.n_columns, std::clamp<std::size_t>(share, 1, kMaxGroup)};
  const std::size_t n_rows = rows_.size;
  table_->allocate(width);
  const std::size_t stride = table_->column_stride();
  const bool has_columns = table_->by_column.size() > 0;
  const bool wants_lists =
      table_->access != Access::by_depth && matrix.n_columns * width > kShortRow;
  std::vector<std::vector<Entry>> lists(wants_lists ? matrix.n_columns : 0);
  std::atomic<std::size_t> needed{width};

  const auto rank_groups = [&](Tasks& tasks, auto* by_column) {
    using Packed = std::remove_pointer_t<decltype(by_column)>;
    Ranker ranker = make_ranker(tasks);
    const Buffer<Real> values(groups.length * stride);
    const Buffer<Packed> spare(has_columns ? 0 : groups.length * stride);
    for (auto group = tasks.next(); group && needed == width; group = tasks.next()) {
      const std::size_t first = groups.begin(*group);
      const std::size_t count = groups.end(*group) - first;
      Packed* group_codes = has_columns ? by_column + (first * stride) : spare.data();
      copy_columns(matrix, first, count, values.data(), stride);
      for (std::size_t j = 0; j < count; ++j) {
        tasks.checkpoint(n_rows);
        rank<Real>(ranker, first + j, {&values[j * stride], n_rows});
        if (width_for(ranker.highest()) > width) {
          needed = width_for(ranker.highest());
          return;
        }
        store_column(ranker, first + j, group_codes + (j * stride), lists);
      }
      table_->store(group_codes, stride, {0, n_rows}, {first, count});
    }
  };
  parallel_for(*execution_, groups.count(), [&](Tasks& tasks) {
    table_->visit(table_->by_column, [&](auto* by_column) { rank_groups(tasks, by_column); });
  });
  if (needed == width) join_entries(lists);
  return needed;
}

// Copies columns first .. first + count - 1 into `target`, where they lie `stride` apart.
template <class T, class Real>
void Encoder::copy_columns(const DenseMatrix<T>& matrix, std::size_t first, std::size_t count,
                           Real* target, std::size_t stride) const {
  const Span<const RowId> rows = rows_;
  const std::ptrdiff_t row_stride = matrix.row_stride;
  const std::ptrdiff_t column_stride = matrix.column_stride;
  const T* corner = matrix.data + (static_cast<std::ptrdiff_t>(first) * column_stride);
  if (column_stride != 1) {
    for (std::size_t j = 0; j < count; ++j, target += stride) {
      for (std::size_t i = 0; i < rows.size; ++i) target[i] = matrix.at(rows[i], first + j);
    }
    return;
  }
  const auto cells_of = [=](std::size_t i) { return corner + (rows[i] * row_stride); };
  for (std::size_t begin = 0; begin < rows.size; begin += kRowsAhead) {
    const std::size_t end = std::min(begin + kRowsAhead, rows.size);
    for (std::size_t i = end; i < std::min(end + kRowsAhead, rows.size); ++i) {
      const T* ahead = cells_of(i);
      for (std::size_t j = 0; j < count; j += kCacheLine / sizeof(T)) prefetch_line(ahead + j);
      prefetch_line(ahead + count - 1);
    }
    const auto source = [=](std::size_t i) { return cells_of(begin + i); };
    const auto column = [=](std::size_t j) { return target + (j * stride) + begin; };
    if constexpr (std::is_same_v<T, Real>) {
      simd::transpose<T>(end - begin, count, source, column);
    } else {
      for (std::size_t j = 0; j < count; ++j) {
        for (std::size_t i = 0; i < end - begin; ++i) column(j)[i] = source(i)[j];
      }
    }
  }
}

// Writes the codes of the column just ranked, and lists its cells if it is mostly zero. `lists` has
// an element for each column, or none if lists would not pay.
template <class Packed>
void Encoder::store_column(Ranker& ranker, std::size_t index, Packed* codes,
                           std::vector<std::vector<Entry>>& lists) {
  // With more than one cell in this many filled, a list is no quicker to read than the codes.
  constexpr std::size_t kSparseRatio = 8;
  Column& column = table_->columns[index];
  // The fill pays even in a column without zeros: it brings the codes into the cache, in order.
  std::fill_n(codes, rows_.size, static_cast<Packed>(column.zero_code));
  for (const Cell cell : ranker.cells()) codes[cell.index] = static_cast<Packed>(cell.key);
  column.has_entries = !lists.empty() && ranker.cells().size * kSparseRatio < rows_.size;
  if (column.has_entries) lists[index] = ranker.entries();
}

void Encoder::join_entries(const std::vector<std::vector<Entry>>& lists) {
  const auto has_entries = [](const Column& column) { return column.has_entries; };
  if (std::none_of(table_->columns.begin(), table_->columns.end(), has_entries)) return;
  kEntriesPath.mark();
  std::vector<std::size_t>& starts = table_->entry_starts = {0};
  for (const auto& list : lists) starts.push_back(starts.back() + list.size());
  Entry* next = (table_->entries = Buffer<Entry>(starts.back())).data();
  for (const auto& list : lists) next = std::copy(list.begin(), list.end(), next);
}

// Converts the matrix from CSR to CSC by a counting sort, then ranks each column.
void Encoder::operator()(const SparseMatrix& matrix) {
  constexpr std::size_t kColumnsPerTask = 256;
  // Calls visit(row of the table, column, place among the row's stored cells).
  const auto for_each_cell = [&](auto visit) {
    for (std::size_t i = 0; i < rows_.size; ++i) {
      const std::size_t row = rows_[i];
      Code place = 0;
      matrix.for_each_cell(row, row + 1, [&](std::size_t, std::size_t column, double value) {
        if (value != 0) visit(static_cast<RowId>(i), column, place);
        ++place;
      });
    }
  };
  // Shifted by one, so that filling each column leaves starts[c] at the start of column c.
  std::vector<std::size_t>& starts = table_->entry_starts;
  starts.resize(matrix.n_columns + 2);
  for_each_cell([&](RowId, std::size_t column, Code) { ++starts[column + 2]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Entry* entries = (table_->entries = Buffer<Entry>(starts.back())).data();
  // Until its column is ranked, an entry's `code` holds its place in the row: no value is copied.
  for_each_cell([&](RowId row, std::size_t column, Code place) {
    entries[starts[column + 1]++] = {row, place};
  });

  const Blocks groups{matrix.n_columns, kColumnsPerTask};
  parallel_for(*execution_, groups.count(), [&](Tasks& tasks) {
    Ranker ranker = make_ranker(tasks);
    std::vector<double> values;
    while (const auto group = tasks.next()) {
      for (std::size_t column = groups.begin(*group); column < groups.end(*group); ++column) {
        const std::size_t start = starts[column];
        values.clear();
        for (const auto [row, place] : table_->entries_of(column)) {
          values.push_back(matrix.values[matrix.offsets[rows_[row]] + place]);
        }
        rank<double>(ranker, column, {values.data(), values.size()});
        table_->columns[column].has_entries = true;
        for (const Cell cell : ranker.cells()) {
          entries[start + cell.index].code = static_cast<Code>(cell.key);
        }
        tasks.checkpoint(ranker.cells().size);
      }
    }
  });
  if (table_->access == Access::by_depth) spread_entries();
}

// Replaces the lists of entries by a code for every cell.
void Encoder::spread_entries() {
  Code highest = 0;
  for (const Column& column : table_->columns) highest = std::max(highest, column.highest);
  table_->allocate(width_for(highest));
  table_->visit(table_->by_column, [&](auto* by_column) {
    using Packed = std::remove_pointer_t<decltype(by_column)>;
    parallel_blocks(*execution_, {table_->columns.size(), 1}, [&](std::size_t index, std::size_t) {
      Column& column = table_->columns[index];
      Packed* codes = by_column + (index * table_->column_stride());
      std::fill_n(codes, rows_.size, static_cast<Packed>(column.zero_code));
      for (const auto [row, code] : table_->entries_of(index))
        codes[row] = static_cast<Packed>(code);
      column.has_entries = false;
    });
  });
  table_->entries = {};
  table_->entry_starts = {};
}

}  // namespace

Table encode(const Matrix& matrix, Span<const RowId> rows, Need need, Access access,
             const std::vector<bool>& categorical, const Execution& execution) {
  Table table;
  table.source = matrix;
  table.source_rows = rows;
  table.access = access;
  table.columns.resize(shape_of(matrix).n_columns);
  if (need == Need::ranks_and_values || need == Need::values || table.keeps_byte_values()) {
    table.values.resize(table.columns.size());
  }
  if (need == Need::values) table.grids.resize(table.columns.size());
  std::visit(Encoder(table, need, categorical, execution), matrix);
  return table;
}

}  // namespace gapforest::data
