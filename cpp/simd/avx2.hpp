// The AVX2 back end. Include lanes.hpp, which describes the operations.
#pragma once

#include <immintrin.h>

#include "simd/without_masks.hpp"

namespace gapforest::simd {
inline namespace GAPFOREST_KERNEL_ISA {

template <class Vector>
__m256i raw(Vector lanes) {
  return bit_cast<__m256i>(lanes);
}

inline int count_true(Mask mask) { return __builtin_popcount(mask); }

inline Mask greater(Ints a, Ints b) { return _mm256_movemask_ps(bit_cast<__m256>(a > b)); }
inline Mask equal(Ints a, Ints b) { return _mm256_movemask_ps(bit_cast<__m256>(a == b)); }
inline Mask greater(Doubles a, Doubles b) { return _mm256_movemask_pd(bit_cast<__m256d>(a > b)); }

inline Mask less_equal(Doubles a, Doubles b) {
  return _mm256_movemask_pd(bit_cast<__m256d>(a <= b));
}

inline BlendMask blend_mask(std::uint64_t bits) {
  return (static_cast<std::int64_t>(bits) & Longs{1, 2, 4, 8}) == Longs{1, 2, 4, 8};
}

inline Ints to_ints(Doubles low, Doubles high) {
  return bit_cast<Ints>(_mm256_set_m128i(_mm256_cvttpd_epi32(high), _mm256_cvttpd_epi32(low)));
}

inline Ints sum_bytes(Bytes bytes) {
  const __m256i twos = _mm256_maddubs_epi16(raw(bytes), _mm256_set1_epi8(1));
  return bit_cast<Ints>(_mm256_madd_epi16(twos, _mm256_set1_epi16(1)));
}

inline Ints load_widened(const std::uint8_t* source) {
  return bit_cast<Ints>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<std::int64_t>(source))));
}

inline Ints load_widened(const std::uint16_t* source) {
  return bit_cast<Ints>(_mm256_cvtepu16_epi32(load<__m128i>(source)));
}

inline SignedShorts load_shorts(const std::uint8_t* source) {
  return bit_cast<SignedShorts>(_mm256_cvtepu8_epi16(load<__m128i>(source)));
}

inline Bytes load_repeated(const void* source) { return load<Bytes>(source); }

inline void store_saturated(void* target, Ints lanes) {
  const __m128i shorts =
      _mm_packs_epi32(_mm256_castsi256_si128(raw(lanes)), _mm256_extracti128_si256(raw(lanes), 1));
  store(target, _mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts)));
}

inline Pair interleave(Ints a, Ints b) {
  return {
      bit_cast<Ints>(_mm256_unpacklo_epi32(raw(a), raw(b))),
      bit_cast<Ints>(_mm256_unpackhi_epi32(raw(a), raw(b))),
  };
}

inline Pair interleave_pairs(Ints a, Ints b) {
  return {
      bit_cast<Ints>(_mm256_unpacklo_epi64(raw(a), raw(b))),
      bit_cast<Ints>(_mm256_unpackhi_epi64(raw(a), raw(b))),
  };
}

// Lane i gets lane indices[i] mod 8.
inline Ints permute(Ints lanes, Ints indices) {
  return bit_cast<Ints>(_mm256_permutevar8x32_epi32(raw(lanes), raw(indices)));
}

// AVX2 cannot compress, so a table gives the lane numbers of each mask, a byte each.
struct IndexTable {
  static constexpr Mask kCount = Mask{1} << Mask{kLanes};
  std::int64_t indices[kCount] = {};  // NOLINT(modernize-avoid-c-arrays): see dispatch.hpp.

  constexpr IndexTable() {
    for (Mask mask = 0; mask < kCount; ++mask) {
      for (Mask lane = kLanes; lane-- > 0;) {
        if ((mask >> lane) % 2 != 0) indices[mask] = (indices[mask] * 256) + lane;
      }
    }
  }
};
constexpr IndexTable kIndexTable;

inline Ints true_indices(Mask mask) {
  return bit_cast<Ints>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kIndexTable.indices[mask])));
}

inline Ints compress_lanes(Ints lanes, Mask mask) { return permute(lanes, true_indices(mask)); }

inline Ints compress_longs(Ints lanes, Mask mask) {
  return compress_lanes(lanes, double_each_bit(mask));
}

}  // namespace GAPFOREST_KERNEL_ISA
}  // namespace gapforest::simd
