// The inner loops that all searches share. They are written once and compiled for each instruction
// set, and every build gives the same bits: real sums are taken in one fixed order.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/dispatch.hpp"
#include "split/batch.hpp"

namespace gapforest::split {

// Weighted sums of 1, of (target - origin) and of its square.
struct Moments {
  double weight;
  double first;
  double second;
  bool is_constant;
};

// The cells on both sides of a cut: the place of one with the greatest code that goes left, and
// that of one with the least that goes right.
struct Neighbours {
  int left;
  int right;
  // Whether any other cell has one of their codes.
  bool are_shared;
};

// The rows of one class in a node.
struct Group {
  int count;
  std::int32_t weight;
};

// A table stored by row, followed by a cache line of padding.
struct RowCells {
  const std::uint8_t* cells;
  // In bytes: from one row to the next, and of a code.
  std::size_t length;
  int width;
  bool fetches_ahead;
};

// Some columns of a table stored by column, and where a node's codes in them go.
// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
struct ColumnCells {
  const std::uint8_t* sources[kMaxBatch];
  Code* targets[kMaxBatch];
  int count;
  int width;
};
// NOLINTEND(modernize-avoid-c-arrays)

struct Kernels {
  // The next three are null if plain loads are as quick. Only short rows, of at most two cache
  // lines, may have codes of four bytes. The first two fill in the codes and ranges of a batch.
  void (*read_short_rows)(const RowCells& table, const RowId* rows, Batch& batch);
  void (*read_long_rows)(const RowCells& table, const RowId* rows, Batch& batch);
  // Writes the codes of the rows from `begin` to `end`, which mostly lie close together.
  void (*read_close_cells)(const ColumnCells& table, const RowId* rows, int begin, int end);
  // Extends the ranges of the columns from their codes before `begin` to those before `end`, which
  // is greater. Writes a multiple of four ranges.
  void (*cover)(Code* const* columns, int n_columns, int begin, int end, Code* lows, Code* highs);
  data::CodeRange (*range_of)(const Code* codes, int count);
  // The columns whose codes span more than `span`; and those that start at kMissingCode.
  ColumnSet (*spanning)(const Batch& batch, Code span);
  ColumnSet (*starting_at_missing)(const Batch& batch);
  // Gives every column its `random_cut`.
  void (*cut_at_random)(Batch& batch, std::uint32_t seed);
  // Neither side may be empty.
  Neighbours (*neighbours)(const Code* codes, int count, Code cut);
  Moments (*moments)(const double* weights, const double* targets, int count, double origin);
  // Both are of the rising `rows` that are below `end`.
  int (*count_below)(const RowId* rows, int count, RowId end);
  Group (*leading_group)(const RowId* rows, const std::int32_t* weights, int count, RowId end);
  // Stable partitions, which write nothing beyond the node but to `spare`, which has room for as
  // many items. They return the number that go left.
  int (*partition_ints)(const Code* codes, int count, Code cut, std::int32_t* items, void* spare);
  int (*partition_reals)(const Code* codes, int count, Code cut, double* items, void* spare);

  static const Kernels baseline, avx2, avx512;
};

}  // namespace gapforest::split
