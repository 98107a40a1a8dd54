// The vector kernels of the proximities, and the plain data that they read. `sums` is always one
// row of proximities as a dense array of doubles, by position (see leaf_index.hpp). Each sum is
// computed by the same operations on every instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/types.hpp"

namespace gapforest::proximity {

// The positions of a count block: one cache line of sums.
constexpr int kBlockLength = 8;
// The kernels scan whole tiles, so that no loop has a remainder.
constexpr int kTileLength = 64;

struct Member {
  RowId position;
  // Positive. Only its ratio to the leaf's normalizer has a meaning.
  float weight;
};

// The weights of a leaf's members at the positions first .. first + kBlockLength - 1, as 4-bit
// counts. If a count is above 15, further blocks of the same positions hold the rest.
struct CountBlock {
  static constexpr std::uint32_t kCountBits = 4;
  static constexpr std::uint32_t kMaxCount = (1U << kCountBits) - 1;

  // From the lowest bits up; 0 where there is no member.
  std::uint32_t counts;
  RowId first;
};

// An "item" is a Member or a CountBlock: a leaf is an array of one or the other.
static_assert(sizeof(CountBlock) == sizeof(Member));

// A leaf to add to a row: its items, and the factor on their weights. One of the two counts is 0.
struct LeafItems {
  const void* items;
  std::uint32_t n_members;
  std::uint32_t n_blocks;
  double scale;
};

// A leaf written out in full, with a count for each of the positions begin .. end - 1, which are
// whole tiles. See top_k.hpp.
struct DenseLeaf {
  const std::uint8_t* counts;
  RowId begin;
  RowId end;
  double scale;
  // `scale` in the fixed-point units of bound_tiles, rounded up.
  std::uint16_t factor;
};

// An address to prefetch.
struct PrefetchLine {
  const void* address;
};

// Fewer than the eight items of a cache line, so that prefetching draws ahead of adding.
constexpr std::size_t kItemsPerFetch = 6;

struct ProximityKernels {
  // Adds scale x weight to each member's sum, leaf after leaf. Meanwhile it prefetches `lines`, of
  // which there must be one for every kItemsPerFetch items.
  void (*add_leaves)(double* sums, const LeafItems* leaves, std::size_t n_leaves,
                     const PrefetchLine* lines);
  // Adds scale x count of each leaf to the tile that begins at position `first`.
  void (*add_to_tile)(double* sums, RowId first, const DenseLeaf* leaves, std::size_t n_leaves);
  // For each listed tile, the maximum over its positions of the leaves' total of factor x count. No
  // total may exceed 16 bits.
  void (*bound_tiles)(const RowId* tiles, std::size_t n_tiles, const DenseLeaf* leaves,
                      std::size_t n_leaves, std::uint16_t* bounds);
  // Sets maxima[tile] to the largest sum of each tile in the positions begin .. end - 1.
  void (*find_tile_maxima)(const double* sums, RowId begin, RowId end, double* maxima);
  // Lists the positions in begin .. end - 1, which are whole tiles, whose sum as a float is
  // positive and at least `floor`. Returns how many. The output needs a tile of spare room.
  std::size_t (*list_at_least)(const double* sums, RowId begin, RowId end, float floor,
                               RowId* positions);

  // The three kernels named take_ set the sums that they read to zero.
  // This one lists the sums that are positive as floats, each with the row at its position, and
  // returns how many. The range is whole tiles, and the output needs a tile of spare room.
  std::size_t (*take_weights)(double* sums, RowId begin, RowId end, const RowId* row_at,
                              RowId* rows, float* weights);
  // The total of the squared sums: in a range of whole tiles, or at the positions of count blocks.
  double (*take_squares)(double* sums, RowId begin, RowId end);
  double (*take_block_squares)(double* sums, const CountBlock* blocks, std::size_t n_blocks);

  // Sorts entries of distinct rows by row. `marks` is a bit set of `n_words` words that can hold
  // any row, and is zero before and after. `n_before` is scratch space of the same length.
  void (*sort_by_row)(const RowId* rows, const float* weights, std::size_t count,
                      std::uint64_t* marks, std::uint32_t* n_before, std::size_t n_words,
                      RowId* sorted_rows, float* sorted_weights);

  // Divides values[i] by the size of the intersection of two bit sets of `n_words` words: `own`,
  // and set number positions[i] in `words`.
  void (*divide_by_shared_bits)(double* values, const RowId* positions, std::size_t count,
                                const std::uint64_t* words, std::size_t n_words,
                                const std::uint64_t* own);

  static const ProximityKernels baseline, avx2, avx512;
};

}  // namespace gapforest::proximity
