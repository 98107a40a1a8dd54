// The largest entries of a row of proximities. They are compared as the float32 values that the
// user sees, and ties go to the lower row.
//
//   wide leaf  one that holds a good part of thousands of consecutive positions
//
// Wide leaves add little to each entry, but to very many. They are therefore bounded, and added
// only where the bound could make an entry one of the largest. The result is exact.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "base/radix_sort.hpp"
#include "proximity/row.hpp"

namespace gapforest::proximity {

// A training row as the key, and the bits of its weight. Floats that are not negative compare as
// their bits do.
using Entry = Keyed<std::uint32_t>;

inline Entry make_entry(RowId row, double proximity) {
  const auto weight = static_cast<float>(proximity);
  Entry entry{static_cast<std::uint32_t>(row), 0};
  std::memcpy(&entry.index, &weight, sizeof weight);
  return entry;
}

inline float weight_of(Entry entry) {
  float weight = 0;
  std::memcpy(&weight, &entry.index, sizeof weight);
  return weight;
}

// The wide leaves that enough queries reach, with a count for every position of their extent.
class WideLeaves {
 public:
  struct Counts {
    // In whole tiles; empty for a leaf that is not wide.
    Stretch extent;
    Buffer<std::uint8_t> counts;
    std::uint8_t highest = 0;
  };

  WideLeaves(const Queries& queries, const Execution& execution);

  // Null unless the large leaf is wide.
  [[nodiscard]] const Counts* find(const Leaf& leaf) const {
    return !by_leaf_.empty() && by_leaf_[leaf.large].highest > 0 ? &by_leaf_[leaf.large] : nullptr;
  }
  [[nodiscard]] RowId lowest_row_in(RowId tile) const { return lowest_rows_[tile]; }

 private:
  std::vector<Counts> by_leaf_;
  std::vector<RowId> lowest_rows_;
};

// One thread's search for the `count` largest entries of one row after another.
class Heaviest {
 public:
  Heaviest(const LeafIndex& index, const WideLeaves& wide_leaves, std::size_t count);

  // Heaviest first. They stay valid until the next call.
  Span<const Entry> of(RowKernel& kernel, std::size_t query);

 private:
  // The heaviest entry that the tile could hold.
  struct Promise {
    Entry best;
    RowId tile;
  };

  bool repeats_last_query(const std::vector<ScaledLeaf>& leaves);
  void set_wide_leaves_aside(RowKernel& kernel);
  void offer(RowId position, double proximity);
  void prune();
  void search_tiles(RowKernel& kernel);
  void promise_peaks(const RowKernel& kernel, Stretch tiles);
  void promise_bounds(RowKernel& kernel, Stretch tiles);
  double choose_step();
  void complete_tiles(RowKernel& kernel);
  void complete_tile(RowKernel& kernel, RowId tile);

  const LeafIndex* index_;
  const WideLeaves* wide_leaves_;
  std::size_t count_;
  Buffer<Entry> kept_;
  std::size_t size_ = 0;
  // An entry must be at least as heavy as this to be among the largest.
  Entry lightest_{};
  std::vector<const void*> last_leaves_;
  std::vector<CountedLeaf> wide_;
  // The most that they can add to an entry.
  double most_added_ = 0;
  // By tile, the largest sum of the leaves that are not wide; negative once the tile is complete,
  // and zero between queries.
  std::vector<double> peaks_;
  // Some tiles, and their bounds.
  std::vector<RowId> tiles_;
  std::vector<std::uint16_t> bounds_;
  std::vector<Promise> promises_;
};

}  // namespace gapforest::proximity
