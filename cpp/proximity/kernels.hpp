// The vector loops of the proximity code. Sums are indexed by position (see leaf_index.hpp), and
// each is computed alike on every instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/types.hpp"

namespace gapforest::proximity {

// One cache line of sums.
constexpr int kBlockLength = 8;
// Stretches of a row are whole tiles, so that no loop has a remainder.
constexpr int kTileLength = 64;

struct Member {
  RowId position;
  // Positive. Only its ratio to the leaf's `unit` has a meaning.
  float weight;
};

// The members of a leaf among the positions first .. first + kBlockLength - 1. Where a count does
// not fit, the next block is of the same positions and holds the rest.
struct Block {
  static constexpr std::uint32_t kCountBits = 4;
  static constexpr std::uint32_t kMostCount = (1U << kCountBits) - 1;

  // Their weights, or 0, from the lowest bits up.
  std::uint32_t counts;
  RowId first;
};

// An item is a member or a block.
static_assert(sizeof(Block) == sizeof(Member));

// The items of a leaf, of one kind or the other, and the factor on their weights.
struct Addend {
  const void* items;
  std::uint32_t n_members;
  std::uint32_t n_blocks;
  double scale;
};

// A leaf with a count for each of the positions begin .. end - 1, which are whole tiles.
struct CountedLeaf {
  const std::uint8_t* counts;
  RowId begin;
  RowId end;
  double scale;
  // The scale in steps of the bounds, rounded up.
  std::uint16_t factor;
};

// A cache line to fetch.
struct Line {
  const void* address;
};

// Fewer than a line holds, so that fetching gets ahead of adding.
constexpr std::size_t kItemsPerFetch = 6;

struct ProximityKernels {
  // Adds scale x weight to the sum of each member. Meanwhile it fetches `lines`, of which there
  // must be one for every kItemsPerFetch items.
  void (*add_leaves)(double* sums, const Addend* leaves, std::size_t n_leaves, const Line* lines);
  // Adds scale x count of each leaf to the tile from `first`.
  void (*add_to_tile)(double* sums, RowId first, const CountedLeaf* leaves, std::size_t n_leaves);
  // For each listed tile, the largest total of factor x count at any position. It must fit.
  void (*bound_tiles)(const RowId* tiles, std::size_t n_tiles, const CountedLeaf* leaves,
                      std::size_t n_leaves, std::uint16_t* bounds);
  // Sets peaks[tile] to the largest sum of each of the tiles begin .. end - 1.
  void (*find_peaks)(const double* sums, RowId begin, RowId end, double* peaks);
  // Lists the positions in the tiles begin .. end - 1 whose sum, as a float, is positive and at
  // least `floor`, and returns their number. It may write a tile past them.
  std::size_t (*list_from)(const double* sums, RowId begin, RowId end, float floor,
                           RowId* positions);

  // These three leave zeros behind.
  // Lists the sums in the tiles begin .. end - 1 that are positive as floats, each with the row at
  // its position, and returns their number. It may write a tile past them.
  std::size_t (*take_weights)(double* sums, RowId begin, RowId end, const RowId* row_at,
                              RowId* rows, float* weights);
  // The total of the squares of the sums in those tiles, or in the blocks.
  double (*take_squares)(double* sums, RowId begin, RowId end);
  double (*take_block_squares)(double* sums, const Block* blocks, std::size_t n_blocks);

  // Copies entries of distinct rows in rising order. `marks` has a bit for each possible row, and
  // is zero before and after; `n_before` is scratch space of the same length.
  void (*sort_by_row)(const RowId* rows, const float* weights, std::size_t count,
                      std::uint64_t* marks, std::uint32_t* n_before, std::size_t n_words,
                      RowId* sorted_rows, float* sorted_weights);

  // Divides each value by the number of bits that `own` shares with the words of its position.
  void (*divide_by_shared_bits)(double* values, const RowId* positions, std::size_t count,
                                const std::uint64_t* words, std::size_t n_words,
                                const std::uint64_t* own);

  static const ProximityKernels baseline, avx2, avx512;
};

}  // namespace gapforest::proximity
