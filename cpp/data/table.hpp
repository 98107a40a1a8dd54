// The training features as codes. How they are stored affects speed and memory, never the forest.
#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "data/code.hpp"
#include "data/grid.hpp"

namespace gapforest::data {

// A row of up to this many bytes is read whole, whichever features are drawn.
constexpr std::size_t kShortRow = 2 * kCacheLine;

// Kernels may read this many bytes from any cell of `by_column`, so as many follow its last column.
constexpr int kColumnPadding = 512;

// What the codes of a column are.
enum class Coding : std::uint8_t {
  // The rank among the column's distinct values, NaN being the least. With `merges_values`, a few
  // neighbouring ranks share a code, but NaN and zero always have their own.
  ranks,
  // The value itself, which is a small whole number.
  counts,
  // The codes of the column's Grid. In a categorical column, the level's number plus one.
  grid,
};

// How a table will be read, which decides its layouts.
enum class Access : std::uint8_t {
  // Each node reads the columns that it drew.
  by_node,
  // All nodes at one depth read the same columns. The table is only stored by column, with a code
  // for every cell even if its source is sparse.
  by_depth,
};

struct Column {
  // The code of 0.0, if the column holds it and no other value shares it.
  Code zero_code = kNoCode;
  Coding coding = Coding::ranks;
  // Whether kMissingCode stands for NaN.
  bool has_missing = false;
  // Whether rows with one code may differ in value.
  bool merges_values = false;
  // Whether Table::entries lists the column's cells that are not zero.
  bool has_entries = false;
  // The highest code. Not known for a grid.
  Code highest = kNoCode;
};

// A cell of a sparse column that is not zero.
struct Entry {
  RowId row;
  Code code;
};

struct TableCell {
  RowId row;
  FeatureId column;
};

// Consecutive rows, or columns.
struct Extent {
  std::size_t first;
  std::size_t count;
};

struct Table {
  // Row i of the table is row source_rows[i] of `source`. Both must outlive it.
  Matrix source;
  Span<const RowId> source_rows;
  std::vector<Column> columns;

  Access access = Access::by_node;

  // A code for every cell, of `width` bytes, in either order or both. A sparse table has neither.
  std::size_t width = 0;
  // The distance between the rows of `by_row`, in codes.
  std::size_t row_stride = 0;
  // Kernels may read a cache line past its last row.
  Buffer<std::uint8_t> by_row;
  Buffer<std::uint8_t> by_column;

  // Column c lists entries[entry_starts[c] .. entry_starts[c + 1]), by rising row. Both are empty
  // if no column has entries.
  std::vector<std::size_t> entry_starts;
  Buffer<Entry> entries;

  // values[column][code], for columns coded by ranks. Kept if the splitter needs values, and if
  // keeps_byte_values() for the columns of one byte.
  std::vector<std::vector<double>> values;
  // Only for random thresholds: every column's grid, on which they lie whatever its coding.
  std::vector<Grid> grids;

  [[nodiscard]] std::size_t n_rows() const { return source_rows.size; }

  // Such values speed up look_up. In a shorter table they could take more room than the codes do.
  [[nodiscard]] bool keeps_byte_values() const {
    constexpr std::size_t kMinRows = 4096;
    return access == Access::by_depth && n_rows() >= kMinRows;
  }

  // The distance between the columns of `by_column`, in codes. It is an odd number of cache lines,
  // or the columns would compete for the same few cache sets.
  [[nodiscard]] std::size_t column_stride() const {
    return (divide_up(n_rows() * width, kCacheLine) | 1U) * kCacheLine / width;
  }

  [[nodiscard]] Span<const Entry> entries_of(std::size_t column) const {
    return {entries.data() + entry_starts[column], entry_starts[column + 1] - entry_starts[column]};
  }

  // Calls `use` with `cells`, which is `by_row` or `by_column`, as a pointer to `width` bytes.
  template <class Use>
  void visit(const Buffer<std::uint8_t>& cells, Use use) const {
    void* data = cells.data();
    if (width == 1) return use(static_cast<std::uint8_t*>(data));
    if (width == 2) return use(static_cast<std::uint16_t*>(data));
    return use(static_cast<Code*>(data));
  }

  // Chooses the layouts for codes of `code_width` bytes, and allocates them. That takes at most
  // four bytes a cell.
  void allocate(std::size_t code_width);

  // Copies a block of codes, whose columns lie `stride` apart, into each layout that the table has.
  // `codes` may point to the block's own place in `by_column`.
  template <class Packed>
  void store(const Packed* codes, std::size_t stride, Extent rows, Extent some_columns);

  // The value of a cell in `source`. This is usually a cache miss.
  [[nodiscard]] double value(RowId row, std::size_t column) const;
  // The same for many cells, whose misses overlap. May overwrite the row numbers in `cells`.
  void look_up(std::vector<TableCell>& cells, std::vector<double>& found) const;
};

}  // namespace gapforest::data
