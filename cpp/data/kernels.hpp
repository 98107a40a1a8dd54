// The vector loop that turns a column's values into keys, for the Ranker.
//
// A key is an unsigned integer that sorts as its float does, with NaN first. A double is keyed as
// the nearest float that is neither zero nor infinite, so that only zero has kZeroKey.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/radix_sort.hpp"
#include "simd/dispatch.hpp"

namespace gapforest::data {

constexpr std::uint32_t kMissingKey = 0;
constexpr std::uint32_t kZeroKey = 1U << 31U;

// What a kernel has listed.
struct ListedKeys {
  std::size_t count;
  // False if some double is not a float, so that different values may share a key.
  bool are_exact;
  // Of the keys other than kMissingKey: the least, the greatest, and their bitwise OR, which is
  // zero if there are none.
  std::uint32_t lowest;
  std::uint32_t highest;
  std::uint32_t set_bits;
};

// Both list the values that are not zero, NaN included: their keys, and their positions, which
// rise. `cells` needs room for `count`.
struct Kernels {
  ListedKeys (*list_floats)(const float* values, std::size_t count, Keyed<std::uint32_t>* cells);
  ListedKeys (*list_doubles)(const double* values, std::size_t count, Keyed<std::uint32_t>* cells);

  static const Kernels baseline, avx2, avx512;
};

}  // namespace gapforest::data
