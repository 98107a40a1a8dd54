// The k largest entries of a row of proximities, exactly, without computing the whole row. Entries
// are compared as the float32 values that the user sees, and ties go to the lower row.
//
// A dense leaf is one whose members fill a good part of thousands of consecutive positions. It adds
// little to each entry, but to very many. The search is a branch and bound over tiles, like
// block-max pruning in text retrieval:
//
//   1. Add the query's other leaves, and note the maximum of each tile.
//   2. Complete the k tiles with the highest maxima: add the dense leaves there, and offer the
//      entries. The k-th largest entry so far is the cutoff.
//   3. Bound each other tile by  its maximum + the most that the dense leaves add to any of its
//      positions,  the latter in 16-bit fixed point, rounded up.
//   4. Complete the tiles whose bound reaches the cutoff, which rises meanwhile.
#pragma once

#include <cstdint>
#include <vector>

#include "base/radix_sort.hpp"
#include "proximity/row.hpp"

namespace gapforest::proximity {

// A training row in `key`, so that radix_sort orders entries by row, and the bits of its float
// weight in `index`. Weights are not negative, so they compare as their bits do.
using Entry = Keyed<std::uint32_t>;

inline Entry make_entry(RowId row, double proximity) {
  return {static_cast<std::uint32_t>(row), bit_cast<std::int32_t>(static_cast<float>(proximity))};
}

inline float weight_of(Entry entry) { return bit_cast<float>(entry.index); }

// The dense leaves that enough queries reach, written out once for all threads, with a count for
// every position of their extent.
class DenseLeaves {
 public:
  struct Counts {
    // Whole tiles; empty for a leaf that is not dense.
    PositionRange extent;
    Buffer<std::uint8_t> counts;
    std::uint8_t highest = 0;
  };

  DenseLeaves(const Queries& queries, const Execution& execution);

  // Null unless this large leaf is dense.
  [[nodiscard]] const Counts* find(const Leaf& leaf) const {
    return !by_leaf_.empty() && by_leaf_[leaf.large_id].highest > 0 ? &by_leaf_[leaf.large_id]
                                                                    : nullptr;
  }
  // Lets a bound that only equals the cutoff be decided by the rule for ties.
  [[nodiscard]] RowId lowest_row_in(RowId tile) const { return lowest_rows_[tile]; }

 private:
  std::vector<Counts> by_leaf_;
  std::vector<RowId> lowest_rows_;
};

// One thread's search for the `count` largest entries of one row after another.
class TopK {
 public:
  TopK(const LeafIndex& index, const DenseLeaves& dense_leaves, std::size_t count);

  // Largest first. They stay valid until the next call.
  Span<const Entry> of(RowAccumulator& accumulator, std::size_t query);

 private:
  // No entry of the tile ranks before `best`.
  struct TileBound {
    Entry best;
    RowId tile;
  };

  bool repeats_last_query(const std::vector<ScaledLeaf>& leaves);
  void take_dense_leaves(RowAccumulator& accumulator);
  void offer(RowId position, double proximity);
  void prune();
  void search_tiles(RowAccumulator& accumulator);
  void list_highest_tiles(const RowAccumulator& accumulator, PositionRange tiles);
  void list_contending_tiles(RowAccumulator& accumulator, PositionRange tiles);
  double choose_step();
  void complete_tiles(RowAccumulator& accumulator);
  void complete_tile(RowAccumulator& accumulator, RowId tile);

  const LeafIndex* index_;
  const DenseLeaves* dense_leaves_;
  std::size_t count_;
  // The candidates, unsorted. When the buffer is full, `prune` cuts them back to `count_`.
  Buffer<Entry> kept_;
  std::size_t size_ = 0;
  // An entry that ranks after this one is not among the largest.
  Entry cutoff_{};
  std::vector<const void*> last_leaves_;
  std::vector<DenseLeaf> dense_;
  // The most that the dense leaves can add to any entry.
  double most_added_ = 0;
  // By tile, the largest sum of the leaves that are not dense. It is -infinity once the tile is
  // complete, and zero between queries.
  std::vector<double> maxima_;
  // Scratch: some tiles, and what bound_tiles gives for them.
  std::vector<RowId> tiles_;
  std::vector<std::uint16_t> fixed_bounds_;
  std::vector<TileBound> tile_bounds_;
};

}  // namespace gapforest::proximity
