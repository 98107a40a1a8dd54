// The SIMD interface of the kernels. Every intrinsic of the project is in one of the back ends that
// this file chooses from, or in pick.hpp. tests/cpp/simd checks each against a scalar loop.
//
// Besides what vector.hpp has, a back end provides:
//
//   kHasMaskRegisters               whether `condition ? a + b : a` is one instruction
//   count_true(mask)                the number of lanes in a mask
//   greater(a, b), equal(a, b)      the mask of the Ints lanes where the comparison holds
//   greater(a, b), less_equal(a, b) the same for Doubles; NaN is in neither
//   blend_mask(bits)                a BlendMask for Doubles, from the lowest bits; ignores the rest
//   blend(mask, a, b)               a in the lanes of the BlendMask, and b in the others
//   add_if_greater(sums, x, a, b)   sums + x where a > b, else sums; for Ints or Bytes, wrapping
//   to_ints(low, high)              two Doubles as one Ints, rounded toward zero
//   sum_bytes(bytes)                each 32-bit lane gets the sum of its four bytes, as unsigned
//   load_widened(source)            kLanes unsigned numbers of one or two bytes, as Ints
//   load_shorts(source)             unsigned bytes, as SignedShorts
//   load_repeated(source)           Bytes; a vector longer than 32 bytes gets the first 32 again
//   store_saturated(target, lanes)  writes each lane as the nearest signed byte
//   interleave(a, b)                within each four lanes: a0 b0 a1 b1, and a2 b2 a3 b3
//   interleave_pairs(a, b)          within each four lanes: a0 a1 b0 b1, and a2 a3 b2 b3
//   compress_lanes(lanes, mask)     the lanes of the mask side by side, followed by anything
//   compress_longs(lanes, mask)     the same, with the vector read as 64-bit lanes
//   true_indices(mask)              the numbers of the mask's lanes, rising, followed by anything
//
// pick.hpp has one more operation for each instruction set: a table look-up in a short row.
#pragma once

#include "simd/vector.hpp"

#ifdef __AVX512F__
#include "simd/avx512.hpp"
#elif defined(__AVX2__)
#include "simd/avx2.hpp"
#elif defined(__aarch64__)
#include "simd/neon.hpp"
#else
#include "simd/baseline.hpp"
#endif

namespace gapforest::simd {
inline namespace GAPFOREST_KERNEL_ISA {

// As for Ints. The sums must not overflow.
inline SignedShorts add_if_greater(SignedShorts sums, SignedShorts amounts, SignedShorts a,
                                   SignedShorts b) {
  if constexpr (kHasMaskRegisters) return a > b ? sums + amounts : sums;
  return sums + (amounts & (a > b));
}

// Writes the lanes of `mask` side by side. It may overwrite a whole vector.
inline void compress_store(void* target, Ints lanes, Mask mask) {
  store(target, compress_lanes(lanes, mask));
}

// Writes `first` plus the number of each lane of `mask`. It may overwrite a whole vector.
inline void store_true_indices(std::int32_t* target, int first, Mask mask) {
  store(target, true_indices(mask) + first);
}

// Loads from items[first] on, of `count` items in all. Lanes past the end get items[0], which
// changes no minimum or maximum. A whole vector is read, so the array needs padding.
inline Ints load_or_first(const std::int32_t* items, int first, int count) {
  return iota() < count - first ? load(items + first) : broadcast(items[0]);
}

// Lane i gets lane i ^ kStride.
template <unsigned kStride>
[[gnu::always_inline]] inline Ints swap_lanes(Ints lanes) {
  return generate([=](unsigned lane) { return lanes[lane ^ kStride]; });
}

// A butterfly reduction. Each lane combines all the lanes that lie a multiple of kStride from it.
template <int kStride = 1, class Combine>
[[gnu::always_inline]] inline Ints reduce(Ints lanes, Combine combine) {
  if constexpr (kStride < kLanes) {
    return reduce<2 * kStride>(combine(lanes, swap_lanes<kStride>(lanes)), combine);
  }
  return lanes;
}

// Lane i of the first result sums lanes 0 to i. Every lane of the second has the total.
template <int kStride = kLanes / 2>
[[gnu::always_inline]] inline Pair prefix_sums(Ints lanes) {
  if constexpr (kStride > 0) {
    const Pair sums = prefix_sums<kStride / 2>(lanes);
    const Ints other = swap_lanes<kStride>(sums.second);
    return {sums.first + (other & ((iota() & kStride) != 0)), sums.second + other};
  }
  return {lanes, lanes};
}

// Lane j combines all the lanes of vectors[j], at a third of the cost of four reductions.
template <class Combine>
[[gnu::always_inline]] inline Quad reduce_four(const Ints* vectors, Combine combine) {
  const auto both = [=](Pair pair) { return combine(pair.first, pair.second); };
  const Ints upper = both(interleave(vectors[0], vectors[1]));
  const Ints lower = both(interleave(vectors[2], vectors[3]));
  const Ints reduced = reduce<4>(both(interleave_pairs(upper, lower)), combine);
  return load<Quad>(&reduced);
}

inline std::int32_t reduce_sum(Ints lanes) {
  return reduce(lanes, [](Ints a, Ints b) { return a + b; })[0];
}

inline std::int32_t reduce_min(Ints lanes) {
  return reduce(lanes, [](Ints a, Ints b) { return min(a, b); })[0];
}

inline std::int32_t reduce_max(Ints lanes) {
  return reduce(lanes, [](Ints a, Ints b) { return max(a, b); })[0];
}

// No lane may be NaN.
inline double reduce_max(Doubles lanes) {
  const auto larger = [](Ints a, Ints b) {
    return bit_cast<Ints>(max(bit_cast<Doubles>(a), bit_cast<Doubles>(b)));
  };
  return bit_cast<Doubles>(reduce<2>(bit_cast<Ints>(lanes), larger))[0];
}

}  // namespace GAPFOREST_KERNEL_ISA
}  // namespace gapforest::simd
