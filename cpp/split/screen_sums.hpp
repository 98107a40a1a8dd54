// Sums the amounts that each cut sends right. Only screen_kernels.cpp includes it.
#pragma once

#include "simd/lanes.hpp"
#include "split/screen_kernels.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

// The strips that share one pass over the cells: as many as the registers hold.
constexpr int kTile = kLanes == 16 ? 6 : 4;
constexpr int kSpreadStrips = kSpreadCuts / kLanes;
static_assert(std::ptrdiff_t{kTile} * kLanes <= kPlaneStride && kTile % kSpreadStrips == 0);

// Brings a column's codes into signed bytes, without moving any across a coarse cut.
struct Squeeze {
  Code offset;
  unsigned shift;
  // This code gets the greatest byte to itself.
  Code high;

  [[nodiscard]] Ints of(Ints codes) const {
    return codes == high ? broadcast(kMaxByte) : (codes + offset) >> shift;
  }
};

// The strips of one pass.
struct Tile {
  const Code* const* codes;
  const Ints* cuts;
  // Null, or the same cuts in each byte of their lanes, and a squeeze for each column.
  const Ints* byte_cuts;
  const Squeeze* squeezes;
};

// The cells of one plane.
struct Stretch {
  const Amount* amounts;
  std::ptrdiff_t begin;
  std::ptrdiff_t end;
};

// The amounts of successive planes lie `layer_stride` apart.
template <int kPlanes, int kStrips>
[[gnu::always_inline]] inline void add_cells(const Code* const* codes, const Ints* cuts,
                                             Stretch cells, std::ptrdiff_t layer_stride,
                                             Ints (&sums)[kPlanes][kStrips]) {
  for (std::ptrdiff_t i = cells.begin; i < cells.end; ++i) {
#pragma GCC unroll 8
    for (int s = 0; s < kStrips; ++s) {
      for (int p = 0; p < kPlanes; ++p) {
        const Ints amount = broadcast(cells.amounts[(p * layer_stride) + i]);
        sums[p][s] = add_if_greater(sums[p][s], amount, broadcast(codes[s][i]), cuts[s]);
      }
    }
  }
}

// The same sums, four cells at a time: each byte of a lane compares one of them with the lane's
// cut. The amounts of a `run` of cells fit those bytes.
template <int kStrips>
void add_cells_in_bytes(const Tile& tile, Stretch cells, int run, Ints* sums) {
  constexpr int kColumns = (kStrips + kSpreadStrips - 1) / kSpreadStrips;
  alignas(Ints) std::int8_t bytes[kColumns + 1][kLongestRun];
  for (std::ptrdiff_t first = cells.begin; first < cells.end; first += run) {
    const int count = static_cast<int>(min<std::ptrdiff_t>(cells.end - first, run));
    for (int i = 0; i < count; i += kLanes) {
      const Ints amounts = load(cells.amounts + first + i);
      store_saturated(&bytes[kColumns][i], iota() < count - i ? amounts : Ints{});
#pragma GCC unroll 8
      for (std::ptrdiff_t j = 0; j < kColumns; ++j) {
        const Ints codes = load(tile.codes[j * kSpreadStrips] + first + i);
        store_saturated(&bytes[j][i], tile.squeezes[j].of(codes));
      }
    }
    Bytes partial[kStrips] = {};
    for (std::ptrdiff_t i = 0; i < count; i += sizeof(Code)) {
      const auto four = [&](int j) { return bit_cast<Bytes>(broadcast(load<Code>(&bytes[j][i]))); };
#pragma GCC unroll 8
      for (int s = 0; s < kStrips; ++s) {
        partial[s] = add_if_greater(partial[s], four(kColumns), four(s / kSpreadStrips),
                                    bit_cast<Bytes>(tile.byte_cuts[s]));
      }
    }
    for (int s = 0; s < kStrips; ++s) sums[s] += sum_bytes(partial[s]);
  }
}

// Sums every plane for `n_strips` strips, which are at most kStrips.
template <int kStrips = kTile>
void sum_tile(const Screen& node, const Cells& some, const Tile& tile, int n_strips) {
  // Fewer cells do not repay their squeezing.
  constexpr int kLongStretch = 24;
  if constexpr (kStrips > 1) {
    if (n_strips < kStrips) return sum_tile<kStrips - 1>(node, some, tile, n_strips);
  }
  // Copies, which no store can change, stay in registers.
  const Cells cells = some;
  Amount* const out = node.sums;
  const int n_groups = node.n_groups;
  const Code* codes[kStrips];
  Ints cuts[kStrips];
  for (int s = 0; s < kStrips; ++s) {
    codes[s] = tile.codes[s];
    cuts[s] = tile.cuts[s];
  }
  const auto write = [&](int plane, const Ints* sums) {
    const Amount carried = cells.carried[plane];
    for (std::ptrdiff_t s = 0; s < kStrips; ++s) {
      store(out + (plane * kPlaneStride) + (s * kLanes), sums[s] + carried);
    }
  };
  int plane = 0;
  if (n_groups == 1) {
    // In regression, the weights and the first target share their comparisons.
    Ints sums[2][kStrips] = {};
    add_cells(codes, cuts, {cells.amounts, 0, cells.count}, cells.layer_stride, sums);
    write(plane++, sums[0]);
    write(plane++, sums[1]);
  }
  for (int begin = 0; plane < n_groups + node.n_layers - 1; ++plane) {
    Stretch stretch{cells.amounts, 0, cells.count};
    if (plane < n_groups) {
      stretch.begin = begin;
      stretch.end = begin = cells.group_ends[plane];
    } else {
      stretch.amounts += (plane - n_groups + 1) * cells.layer_stride;
    }
    if (tile.byte_cuts != nullptr && stretch.end - stretch.begin >= kLongStretch) {
      Ints sums[kStrips] = {};
      add_cells_in_bytes<kStrips>(tile, stretch, node.byte_run, sums);
      write(plane, sums);
    } else {
      Ints sums[1][kStrips] = {};
      add_cells(codes, cuts, stretch, 0, sums);
      write(plane, sums[0]);
    }
  }
}

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)
