// Between vectors of doubles, a row to a lane, and sets of rows as bits.
#pragma once

#include "explain/walk.hpp"
#include "simd/lanes.hpp"

namespace gapforest::explain::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

constexpr std::size_t kRowLanes = sizeof(Doubles) / sizeof(double);

// Subtracting zero, unlike adding it, changes no number, so the compiler drops it.
inline Doubles spread(double value) { return value - Doubles{}; }

// Choice          the lanes of the lowest rows of a set, in the form that `choose` takes
// choose          `chosen` in those lanes, and `other` in the rest
// rows_at_most    the lanes where value <= limit
// rows_above      the lanes where value > limit; NaN is in neither
#ifdef __AVX512F__

using Choice = __mmask8;
inline Choice choice_of(RowSet rows) { return static_cast<Choice>(rows); }

inline Doubles choose(Choice choice, Doubles chosen, Doubles other) {
  return _mm512_mask_blend_pd(choice, other, chosen);
}

inline RowSet rows_at_most(Doubles values, Doubles limit) {
  return _mm512_cmp_pd_mask(values, limit, _CMP_LE_OQ);
}

inline RowSet rows_above(Doubles values, Doubles limit) {
  return _mm512_cmp_pd_mask(values, limit, _CMP_GT_OQ);
}

#else

using Choice = Longs;

#ifdef __AVX2__

inline Choice choice_of(RowSet rows) {
  return (static_cast<std::int64_t>(rows) & Longs{1, 2, 4, 8}) == Longs{1, 2, 4, 8};
}

inline RowSet rows_of(Longs truths) { return _mm256_movemask_pd(bit_cast<__m256d>(truths)); }

#else

inline Choice choice_of(RowSet rows) {
  return -Longs{static_cast<std::int64_t>(rows & 1U), static_cast<std::int64_t>((rows >> 1U) & 1U)};
}

inline RowSet rows_of(Longs truths) {
  const Longs bits = truths & Longs{1, 2};
  return bits[0] + bits[1];
}

#endif

// Bit operations, which every port can do, are quicker than a blend.
inline Doubles choose(Choice choice, Doubles chosen, Doubles other) {
  const auto bits = bit_cast<Longs>(other);
  return bit_cast<Doubles>(bits ^ (choice & (bits ^ bit_cast<Longs>(chosen))));
}

inline RowSet rows_at_most(Doubles values, Doubles limit) { return rows_of(values <= limit); }
inline RowSet rows_above(Doubles values, Doubles limit) { return rows_of(values > limit); }

#endif

}  // namespace gapforest::explain::GAPFOREST_KERNEL_ISA
