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

#include "analysis/proximity_row.hpp"
#include "base/radix_sort.hpp"

namespace gapforest {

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

    [[nodiscard]] const std::uint8_t* at(RowId position) const {
      return counts.data() + (position - extent.begin);
    }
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
  struct ScaledCounts : Stretch {
    const WideLeaves::Counts* leaf;
    double scale;
    // The scale in steps of the bounds, rounded up.
    std::uint16_t factor;
  };

  // The heaviest entry that the tile from `first` could hold.
  struct Promise {
    Entry best;
    RowId first;
  };

  bool repeats_last_query(const std::vector<ScaledLeaf>& leaves);
  void offer(RowId position, double proximity);
  void prune();
  void add_wide_leaves(RowKernel& kernel, RowEntries partial);
  void complete_entry(RowId position, double sum);
  double choose_step();
  void bound_tiles(RowKernel& kernel, Stretch stretch);
  void complete_tiles(RowKernel& kernel);
  void complete_tile(RowKernel& kernel, RowId first);

  const LeafIndex* index_;
  const WideLeaves* wide_leaves_;
  std::size_t count_;
  Buffer<Entry> kept_;
  std::size_t size_ = 0;
  // An entry must be at least as heavy as this to be among the largest.
  Entry lightest_{};
  std::vector<const void*> last_leaves_;
  std::vector<ScaledCounts> wide_;
  // By tile, the largest sum of the leaves that are not wide; zero between queries.
  std::vector<double> highest_partial_;
  std::vector<std::uint16_t> bounds_;
  std::vector<Promise> promises_;
};

}  // namespace gapforest
