// Transposes columns of the table into a strip. Only kernels.cpp includes this.
#pragma once

#include "base/prefetch.hpp"
#include "simd/lanes.hpp"
#include "simd/transpose.hpp"
#include "split/panel/kernels.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA::panel {

using namespace simd::GAPFOREST_KERNEL_ISA;

// Packed is the type of the table's codes.
template <class Packed, class Cell>
void fill_strip(const StripSource& source, std::size_t n_rows, Cell* cells) {
  using Cells = Vec<Cell>;
  constexpr std::size_t kSide = kSquareSide<Cell>;
  constexpr std::size_t kRows = sizeof(Cells) / sizeof(Cell);
  constexpr bool kNarrows = sizeof(Packed) > sizeof(Cell);
  // There are more columns than the processor follows by itself.
  constexpr std::size_t kBytesAhead = 4 * kCacheLine;
  static_assert(kStripBlock % kRows == 0);

  // Two vectors of codes become one of cells without a shuffle, as its even and its odd bytes.
  // row_in() undoes that order.
  const auto load_cells = [&](std::size_t lane, std::size_t first) {
    const Packed* codes = static_cast<const Packed*>(source.columns[lane]) + first;
    for (std::size_t i = 0; i < kRows; i += kCacheLine / sizeof(Packed)) {
      prefetch_line(codes + i + (kBytesAhead / sizeof(Packed)));
    }
    if constexpr (kNarrows) {
      const CellMap map = source.maps[lane];
      return bit_cast<Cells>(map.of(load<Shorts>(codes)) |
                             (map.of(load<Shorts>(codes + (kRows / 2))) << 8));
    } else {
      return load<Cells>(codes);
    }
  };
  const auto row_in = [](std::size_t place) {
    return kNarrows ? (place / 2) + (place % 2 * (kRows / 2)) : place;
  };

  for (std::size_t first = 0; first < n_rows; first += kRows) {
    for (std::size_t lane = 0; lane < kStripWidth; lane += kSide) {
      Cells vectors[kSide];
#pragma GCC unroll 16
      for (std::size_t j = 0; j < kSide; ++j) vectors[j] = load_cells(lane + j, first);
      transpose_squares(vectors);
      Cell* corner = cells + (first * kStripWidth) + lane;
#pragma GCC unroll 64
      for (std::size_t place = 0; place < kRows; ++place) {
        const auto* squares = reinterpret_cast<const Cell*>(&vectors[place % kSide]);
        store(corner + (row_in(place) * kStripWidth),
              load<Vec<Cell, kSide>>(squares + (place / kSide * kSide)));
      }
    }
  }
}

inline void fill(const StripSource& source, std::size_t n_rows, Strip strip) {
  if (strip.cell_width == 2) {
    fill_strip<std::uint16_t>(source, n_rows, static_cast<std::uint16_t*>(strip.cells));
  } else if (source.code_width == 2) {
    fill_strip<std::uint16_t>(source, n_rows, static_cast<std::uint8_t*>(strip.cells));
  } else {
    fill_strip<std::uint8_t>(source, n_rows, static_cast<std::uint8_t*>(strip.cells));
  }
}

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA::panel
// NOLINTEND(modernize-avoid-c-arrays)
