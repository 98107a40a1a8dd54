// The vector loops that fetch codes from a dense table, and widen them to 32 bits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/dispatch.hpp"
#include "split/batch.hpp"

namespace gapforest::split {

// The row-major copy of a table. A cache line of padding follows it.
struct RowCells {
  const std::uint8_t* cells;
  // In bytes: from one row to the next, and of one code.
  std::size_t length;
  int width;
  // Whether to prefetch the rows to come.
  bool prefetches;
};

// `rows` are the ascending numbers of a node's rows.
struct FetchKernels {
  // Fills in the codes and the ranges of the batch, from rows of at most data::kShortRow bytes with
  // codes of one or two bytes.
  void (*read_short_rows)(const RowCells& table, const RowId* rows, Batch& batch);

  // Extends each column's minimum and maximum by its codes from `begin` to `end`, which is greater.
  // Starts them afresh if `begin` is 0. Rounds `n_columns` up to a multiple of four.
  void (*extend_ranges)(Code* const* columns, int n_columns, int begin, int end, Code* lows,
                        Code* highs);

  static const FetchKernels baseline, avx2, avx512;
};

}  // namespace gapforest::split
