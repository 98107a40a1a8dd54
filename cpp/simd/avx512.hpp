// The AVX-512 back end (F, VL, BW and DQ). Include lanes.hpp, which describes the operations.
//
// Some intrinsics are written in their `maskz` form with a full mask. The instruction is the same,
// but the plain form makes GCC 12 warn of an uninitialised variable in its own header.
#pragma once

#include <immintrin.h>

#include "simd/vector.hpp"

namespace gapforest::simd {
inline namespace GAPFOREST_KERNEL_ISA {

constexpr bool kHasMaskRegisters = true;

template <class Vector>
__m512i raw(Vector lanes) {
  return bit_cast<__m512i>(lanes);
}

// GCC 12 can fuse a comparison with the widening of its mask, spill 16 bits of the result and read
// back 32. The empty statement keeps the two apart.
inline Mask widened(__mmask16 mask) {
  asm("" : "+k"(mask));
  return mask;
}

inline int count_true(Mask mask) { return __builtin_popcount(mask); }

inline Mask greater(Ints a, Ints b) { return widened(_mm512_cmpgt_epi32_mask(raw(a), raw(b))); }
inline Mask equal(Ints a, Ints b) { return widened(_mm512_cmpeq_epi32_mask(raw(a), raw(b))); }
inline Mask greater(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ); }
inline Mask less_equal(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }

using BlendMask = __mmask8;

inline BlendMask blend_mask(std::uint64_t bits) { return static_cast<BlendMask>(bits); }

inline Doubles blend(BlendMask mask, Doubles a, Doubles b) {
  return _mm512_mask_blend_pd(mask, b, a);
}

inline Ints add_if_greater(Ints sums, Ints amounts, Ints a, Ints b) {
  const auto where = static_cast<__mmask16>(greater(a, b));
  return bit_cast<Ints>(_mm512_mask_add_epi32(raw(sums), where, raw(sums), raw(amounts)));
}

inline Bytes add_if_greater(Bytes sums, Bytes amounts, Bytes a, Bytes b) {
  const __mmask64 where = _mm512_cmpgt_epi8_mask(raw(a), raw(b));
  return bit_cast<Bytes>(_mm512_mask_add_epi8(raw(sums), where, raw(sums), raw(amounts)));
}

inline Ints to_ints(Doubles low, Doubles high) {
  const __m512i first = _mm512_castsi256_si512(_mm512_maskz_cvttpd_epi32(0xff, low));
  return bit_cast<Ints>(_mm512_inserti32x8(first, _mm512_maskz_cvttpd_epi32(0xff, high), 1));
}

inline Ints sum_bytes(Bytes bytes) {
  const __m512i twos = _mm512_maddubs_epi16(raw(bytes), _mm512_set1_epi8(1));
  return bit_cast<Ints>(_mm512_madd_epi16(twos, _mm512_set1_epi16(1)));
}

inline Ints load_widened(const std::uint8_t* source) {
  return bit_cast<Ints>(_mm512_maskz_cvtepu8_epi32(0xffff, load<__m128i>(source)));
}

inline Ints load_widened(const std::uint16_t* source) {
  return bit_cast<Ints>(_mm512_maskz_cvtepu16_epi32(0xffff, load<__m256i>(source)));
}

inline SignedShorts load_shorts(const std::uint8_t* source) {
  return bit_cast<SignedShorts>(_mm512_cvtepu8_epi16(load<__m256i>(source)));
}

inline Bytes load_repeated(const void* source) {
  return bit_cast<Bytes>(_mm512_maskz_broadcast_i32x8(0xffff, load<__m256i>(source)));
}

inline void store_saturated(void* target, Ints lanes) {
  store(target, _mm512_maskz_cvtsepi32_epi8(0xffff, raw(lanes)));
}

inline Pair interleave(Ints a, Ints b) {
  return {
      bit_cast<Ints>(_mm512_maskz_unpacklo_epi32(0xffff, raw(a), raw(b))),
      bit_cast<Ints>(_mm512_maskz_unpackhi_epi32(0xffff, raw(a), raw(b))),
  };
}

inline Pair interleave_pairs(Ints a, Ints b) {
  return {
      bit_cast<Ints>(_mm512_maskz_unpacklo_epi64(0xff, raw(a), raw(b))),
      bit_cast<Ints>(_mm512_maskz_unpackhi_epi64(0xff, raw(a), raw(b))),
  };
}

inline Ints compress_lanes(Ints lanes, Mask mask) {
  return bit_cast<Ints>(_mm512_maskz_compress_epi32(static_cast<__mmask16>(mask), raw(lanes)));
}

inline Ints compress_longs(Ints lanes, Mask mask) {
  return bit_cast<Ints>(_mm512_maskz_compress_epi64(static_cast<__mmask8>(mask), raw(lanes)));
}

inline Ints true_indices(Mask mask) { return compress_lanes(iota(), mask); }

}  // namespace GAPFOREST_KERNEL_ISA
}  // namespace gapforest::simd
