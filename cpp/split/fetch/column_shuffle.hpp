// Reads a batch from the column-major table with shuffles. In a large node, 16 successive rows lie
// within a few vectors of each other in every column, so loading those vectors and shuffling them
// is quicker than 16 scalar loads. It needs AVX-512. Only kernels.cpp includes it.
#pragma once

#include "base/barrier.hpp"
#include "data/table.hpp"
#include "simd/lanes.hpp"
#include "split/fetch/kernels.hpp"

namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

// One shuffle picks from two vectors: a piece of a column.
constexpr int kPieceBytes = 2 * sizeof(Ints);

// Writes, from index `i` on, the codes that lie at `offsets` from byte `start` of each column.
template <int kPieces, class Packed>
[[gnu::always_inline]] inline void pick_cells(const ColumnCells& table, std::ptrdiff_t start,
                                              Ints offsets, std::ptrdiff_t i) {
  constexpr Code kMask = static_cast<Packed>(-1);
  const Ints words = offsets >> 2;
  const Ints shifts = (offsets & 3) * 8;
  for (std::ptrdiff_t j = 0, count = table.count; j < count; ++j) {
    const std::uint8_t* cells = table.sources[j] + start;
    Ints picked = permute(load(cells), load(cells + sizeof(Ints)), words);
    for (int piece = 1; piece < kPieces; ++piece) {
      cells += kPieceBytes;
      const Ints later = permute(load(cells), load(cells + sizeof(Ints)), words);
      picked = offsets >= piece * kPieceBytes ? later : picked;
    }
    store(table.targets[j] + i, (picked >> shifts) & kMask);
  }
}

// The same by scalar loads, for rows that lie far apart.
template <class Packed>
void load_cells(const ColumnCells& table, Ints rows, std::ptrdiff_t i) {
  for (std::ptrdiff_t j = 0; j < table.count; ++j) {
    const std::uint8_t* cells = table.sources[j];
    Code* target = table.targets[j] + i;
#pragma GCC unroll kLanes
    for (int r = 0; r < kLanes; ++r) {
      Code code = load<Packed>(cells + (rows[r] * sizeof(Packed)));
      // Or the compiler would assemble a vector, lane by lane, which is slower.
      optimization_barrier(code);
      target[r] = code;
    }
  }
}

template <class Packed>
void read_cells(const ColumnCells& table, const RowId* rows, int begin, int end) {
  constexpr int kWidth = sizeof(Packed);
  for (std::ptrdiff_t i = begin; i < end; i += kLanes) {
    const int count = min(static_cast<int>(end - i), kLanes);
    const Ints some = load_or_first(rows + i, 0, count);
    const std::ptrdiff_t start = std::ptrdiff_t{rows[i]} * kWidth;
    const std::ptrdiff_t span = (std::ptrdiff_t{rows[i + count - 1]} * kWidth) - start;
    const Ints offsets = (some - rows[i]) * kWidth;
    if (span < kPieceBytes) {
      pick_cells<1, Packed>(table, start, offsets, i);
    } else if (span < std::ptrdiff_t{2} * kPieceBytes) {
      pick_cells<2, Packed>(table, start, offsets, i);
    } else if (span < data::kColumnPadding) {
      pick_cells<data::kColumnPadding / kPieceBytes, Packed>(table, start, offsets, i);
    } else {
      load_cells<Packed>(table, some, i);
    }
  }
}

inline void read_close_cells(const ColumnCells& table, const RowId* rows, int begin, int end) {
  (table.width == 1 ? read_cells<std::uint8_t> : read_cells<std::uint16_t>)(table, rows, begin,
                                                                            end);
}

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
