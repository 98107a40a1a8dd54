// Vector loops over the codes of a node, for all who prepare candidates.
#pragma once

#include <cstdint>

#include "simd/dispatch.hpp"
#include "split/batch.hpp"

namespace gapforest::split {

// The rows next to a cut, by index: the first with the greatest code that goes left, and the first
// with the least code that goes right.
struct Neighbours {
  int left;
  int right;
  // Whether any other row has one of their two codes.
  bool are_tied;
};

// Arrays need kPadding spare elements, and `count` is at least 1.
struct Kernels {
  data::CodeRange (*range_of)(const Code* codes, int count);
  // Neither side of the cut may be empty.
  Neighbours (*neighbours)(const Code* codes, int count, Code cut);
  // The columns with high - low > span.
  ColumnSet (*wider_than)(const Batch& batch, Code span);
  // The columns with low == kMissingCode. In those whose feature has NaN, the node has some.
  ColumnSet (*starting_at_missing)(const Batch& batch);
  // Sets the cut of every column to its data::random_cut.
  void (*cut_at_random)(Batch& batch, std::uint32_t seed);

  static const Kernels baseline, avx2, avx512;
};

}  // namespace gapforest::split
