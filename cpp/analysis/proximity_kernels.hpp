// The vector loops of the proximity code. Sums are indexed by position (see leaf_index.hpp), and
// each is computed alike on every instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/types.hpp"

namespace gapforest {

// One cache line of sums.
constexpr int kBlockLength = 8;
// Stretches of a row are whole tiles, so that no loop has a remainder.
constexpr int kTileLength = 64;

// The members of a leaf among the positions first .. first + kBlockLength - 1.
struct Block {
  RowId first;
  // Their weights, or 0. A plain array, as kernels must share no inline code with other files.
  std::uint8_t counts[kBlockLength];  // NOLINT(modernize-avoid-c-arrays)
};

struct ProximityKernels {
  // Adds scale x count to the sum of each position.
  void (*add_blocks)(double* sums, const Block* blocks, std::size_t n_blocks, double scale);
  // The same for the one tile that `sums` and `counts` point at.
  void (*add_tile)(double* sums, const std::uint8_t* counts, double scale);
  // Lists the positions in the tiles begin .. end - 1 whose sum, as a float, is positive and at
  // least `floor`, and returns their number. It may write a tile past them.
  std::size_t (*list_from)(const double* sums, RowId begin, RowId end, float floor,
                           RowId* positions);
  // Moves the positive ones of `length` weights, in whole tiles, to `weights`, writes their places
  // to `rows`, and returns their number. It may write a tile past them.
  std::size_t (*take_positive)(float* by_row, RowId length, RowId* rows, float* weights);
  double (*sum_squares)(const double* sums, RowId begin, RowId end);

  // Adds factor x count to each bound; the total must fit.
  void (*add_bounds)(std::uint16_t* bounds, const std::uint8_t* counts, std::size_t length,
                     std::uint16_t factor);
  // Writes the highest bound of each tile, and clears the bounds.
  void (*take_peaks)(std::uint16_t* bounds, std::size_t n_tiles, std::uint16_t* peaks);

  // Divides each value by the number of bits that `own` shares with the words of its position.
  void (*divide_by_shared_bits)(double* values, const RowId* positions, std::size_t count,
                                const std::uint64_t* words, std::size_t n_words,
                                const std::uint64_t* own);

  static const ProximityKernels baseline, avx2, avx512;
};

}  // namespace gapforest
