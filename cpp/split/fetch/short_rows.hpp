// Reads a batch from a row-major table of short rows. A table look-up picks the drawn cells out of
// each row, and a transposition turns kLanes such rows into columns. Only kernels.cpp includes it.
#pragma once

#include "base/prefetch.hpp"
#include "simd/pick.hpp"
#include "split/fetch/kernels.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

// Within each block of four lanes, transposes the 4 x 4 matrix that four vectors form.
inline void transpose_blocks(Ints (&four)[4]) {
  const Pair upper = interleave(four[0], four[1]);
  const Pair lower = interleave(four[2], four[3]);
  const Pair left = interleave_pairs(upper.first, lower.first);
  const Pair right = interleave_pairs(upper.second, lower.second);
  four[0] = left.first;
  four[1] = left.second;
  four[2] = right.first;
  four[3] = right.second;
}

// Combines the picked rows of a vector, and widens the result to a code for each cell.
template <class Combine>
[[gnu::always_inline]] inline void store_reduced(Code* target, Shorts cells, Combine combine) {
  const Ints reduced = reduce<4>(bit_cast<Ints>(cells), [=](Ints a, Ints b) {
    return bit_cast<Ints>(combine(bit_cast<Shorts>(a), bit_cast<Shorts>(b)));
  });
  const auto codes = __builtin_convertvector(load<Vec<std::uint16_t, kPickedCells>>(&reduced),
                                             Vec<Code, kPickedCells>);
  std::memcpy(target, &codes, sizeof codes);
}

// Reads up to kPickedCells columns from `first` on, for the rows from `begin` to `end`. Extends
// `lows` and `highs`, whose lanes are as in a CellPicker's result.
template <std::size_t kRowBytes>
[[gnu::always_inline]] inline void read_columns(const RowCells& table, const RowId* rows, int begin,
                                                int end, int first, const Batch& batch,
                                                Shorts& lows, Shorts& highs) {
  // Short rows cause too few misses at once to keep the memory busy without prefetching.
  constexpr int kRowsAhead = 32;
  const CellPicker<kRowBytes> picker(batch.features + first, table.width);
  const int n_columns = batch.n_columns - first;
  const int prefetch_end = table.prefetches && first == 0 ? batch.n_rows - kRowsAhead - kLanes : 0;
  const std::uint8_t* cells = table.cells;
  const std::size_t length = table.length;
  Code* const* columns = batch.codes + first;

  RowId last_rows[kLanes];
  for (int i = begin; i < end; i += kLanes) {
    const RowId* some = rows + i;
    if (i < prefetch_end) {
      for (int r = 0; r < kLanes; ++r) {
        const std::uint8_t* row = cells + (some[r + kRowsAhead] * length);
        for (std::size_t line = 0; line < kRowBytes; line += kCacheLine) {
          prefetch_line(row + line);
        }
      }
    } else if (end - i < kLanes) {
      // The node's first row fills up the vector, which changes no range.
      store(last_rows, load_or_first(rows, i, end));
      some = last_rows;
    }
    // Each 32-bit lane carries two columns through the transposition.
    Ints pairs[4];
#pragma GCC unroll 4
    for (int r = 0; r < 4; ++r) {
      const Shorts picked =
          picker.pick([=](int b) { return cells + (some[(4 * b) + r] * length); });
      lows = min(lows, picked);
      highs = max(highs, picked);
      pairs[r] = bit_cast<Ints>(picked);
    }
    transpose_blocks(pairs);
#pragma GCC unroll 8
    for (int j = 0; j < kPickedCells; ++j) {
      const auto pair = bit_cast<Vec<std::uint32_t>>(pairs[j / 2]);
      if (j < n_columns) store(columns[j] + i, j % 2 == 0 ? pair & 0xffff : pair >> 16);
    }
  }
}

template <std::size_t kRowBytes>
void read_rows(const RowCells& table, const RowId* rows, Batch& batch) {
  // This many rows stay in the L1 cache while all the columns are read from them.
  constexpr int kChunk = 128;
  constexpr int kGroups = kMaxBatch / kPickedCells;
  Shorts all_lows[kGroups];
  Shorts all_highs[kGroups];
  for (int begin = 0; begin < batch.n_rows; begin += kChunk) {
    const int end = min(begin + kChunk, batch.n_rows);
    for (int first = 0, group = 0; first < batch.n_columns; first += kPickedCells, ++group) {
      Shorts lows = begin == 0 ? ~Shorts{} : all_lows[group];
      Shorts highs = begin == 0 ? Shorts{} : all_highs[group];
      read_columns<kRowBytes>(table, rows, begin, end, first, batch, lows, highs);
      all_lows[group] = lows;
      all_highs[group] = highs;
      if (end < batch.n_rows) continue;
      store_reduced(batch.lows + first, lows, min<Shorts>);
      store_reduced(batch.highs + first, highs, max<Shorts>);
    }
  }
}

inline void read_short_rows(const RowCells& table, const RowId* rows, Batch& batch) {
  auto* read = &read_rows<2 * kCacheLine>;
  if (table.length <= kCacheLine) read = read_rows<kCacheLine>;
  if (table.length <= kCacheLine / 2) read = read_rows<kCacheLine / 2>;
  read(table, rows, batch);
}

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)
