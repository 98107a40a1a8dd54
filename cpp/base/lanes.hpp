// Vectors as wide as the instruction set of the including file, and the few operations on them that
// C++ operators cannot spell. Only the kernels include this: code compiled for one instruction set
// must never be shared with another, so it lives in a namespace named after the set.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace gapforest::GAPFOREST_KERNEL_ISA {

#ifdef __AVX512F__
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Ints = std::int32_t __attribute__((vector_size(4 * kLanes)));
using Floats = float __attribute__((vector_size(4 * kLanes)));
// Half as many lanes.
using Doubles = double __attribute__((vector_size(4 * kLanes)));
using Longs = decltype(Doubles{} < Doubles{});
// Bit i stands for lane i.
using Mask = std::uint32_t;

template <class To, class From>
To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class Vector = Ints>
Vector load(const void* source) {
  Vector lanes;
  std::memcpy(&lanes, source, sizeof lanes);
  return lanes;
}

template <class T, class Vector>
void store(T* target, Vector lanes) {
  std::memcpy(target, &lanes, sizeof lanes);
}

inline Ints repeat(std::int32_t value) { return Ints{} + value; }
inline Floats to_floats(Ints lanes) { return __builtin_convertvector(lanes, Floats); }
inline Ints to_ints(Floats lanes) { return __builtin_convertvector(lanes, Ints); }

template <class Vector = Ints>
Vector lane_numbers() {
  Vector numbers{};
  constexpr int kCount = sizeof numbers / sizeof numbers[0];
  for (int lane = 0; lane < kCount; ++lane) numbers[lane] = lane;
  return numbers;
}

// The first `count` lanes, or all if there are fewer.
inline Mask first_lanes(int count) {
  return (Mask{1} << static_cast<Mask>(count < kLanes ? count : kLanes)) - 1;
}

inline int count_lanes(Mask mask) {
  // The baseline has no instruction for it; digit i of this number is the answer for mask i.
  if constexpr (kLanes == 4) return static_cast<int>((0x4332322132212110U >> (4 * mask)) & 15U);
  return __builtin_popcount(mask);
}

template <class Vector>
Vector least(Vector a, Vector b) {
  return a < b ? a : b;
}

template <class Vector>
Vector greatest(Vector a, Vector b) {
  return a > b ? a : b;
}

// greater, equal   the lanes where the comparison holds
// to_ints          the whole parts of two vectors of doubles
// store_first      writes that many lanes, and nothing else
// shifted<n>       lane i gets lane i + n, or zero
// compress         writes the lanes of `mask` side by side, and may overwrite a whole vector
#ifdef __AVX512F__

inline __m512i raw(Ints lanes) { return same_bits<__m512i>(lanes); }

// GCC 12 can fuse a comparison with the widening of its mask, spill 16 bits of the result and read
// back 32. The empty statement keeps the two apart.
inline Mask widened(__mmask16 mask) {
  asm("" : "+k"(mask));
  return mask;
}

inline Mask greater(Ints a, Ints b) { return widened(_mm512_cmpgt_epi32_mask(raw(a), raw(b))); }
inline Mask equal(Ints a, Ints b) { return widened(_mm512_cmpeq_epi32_mask(raw(a), raw(b))); }

inline Ints to_ints(Doubles low, Doubles high) {
  const __m512i first = _mm512_castsi256_si512(_mm512_maskz_cvttpd_epi32(0xff, low));
  return same_bits<Ints>(_mm512_inserti32x8(first, _mm512_maskz_cvttpd_epi32(0xff, high), 1));
}

inline void store_first(void* target, Ints lanes, int count) {
  _mm512_mask_storeu_epi32(target, static_cast<__mmask16>(first_lanes(count)), raw(lanes));
}

template <int kBy>
Ints shifted(Ints lanes) {
  return same_bits<Ints>(_mm512_maskz_alignr_epi32(0xffff, raw(Ints{}), raw(lanes), kBy));
}

inline void compress(std::int32_t* target, Ints lanes, Mask mask) {
  store(target, _mm512_maskz_compress_epi32(static_cast<__mmask16>(mask), raw(lanes)));
}

#elif defined(__AVX2__)

inline __m256i raw(Ints lanes) { return same_bits<__m256i>(lanes); }
inline Mask greater(Ints a, Ints b) { return _mm256_movemask_ps(same_bits<__m256>(a > b)); }
inline Mask equal(Ints a, Ints b) { return _mm256_movemask_ps(same_bits<__m256>(a == b)); }

inline Ints to_ints(Doubles low, Doubles high) {
  return same_bits<Ints>(_mm256_set_m128i(_mm256_cvttpd_epi32(high), _mm256_cvttpd_epi32(low)));
}

inline void store_first(void* target, Ints lanes, int count) {
  _mm256_maskstore_epi32(static_cast<int*>(target), raw(lane_numbers() < count), raw(lanes));
}

inline Ints pick(Ints lanes, Ints sources) {
  return same_bits<Ints>(_mm256_permutevar8x32_epi32(raw(lanes), raw(sources)));
}

template <int kBy>
Ints shifted(Ints lanes) {
  const Ints sources = lane_numbers() + kBy;
  return pick(lanes, sources) & (sources < kLanes);
}

// By mask, the numbers of its lanes, a byte each.
struct LaneLists {
  static constexpr Mask kCount = Mask{1} << Mask{kLanes};
  std::int64_t lists[kCount] = {};  // NOLINT(modernize-avoid-c-arrays): see the file's head.

  constexpr LaneLists() {
    for (Mask mask = 0; mask < kCount; ++mask) {
      for (Mask lane = kLanes; lane-- > 0;) {
        if ((mask >> lane) % 2 != 0) lists[mask] = (lists[mask] * 256) + lane;
      }
    }
  }
};
constexpr LaneLists kLaneLists;

inline Ints lanes_of(Mask mask) {
  return same_bits<Ints>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kLaneLists.lists[mask])));
}

inline void compress(void* target, Ints lanes, Mask mask) {
  store(target, pick(lanes, lanes_of(mask)));
}

#else

inline Mask mask_of(Ints truths) {
  const Ints bits = truths & Ints{1, 2, 4, 8};
  return bits[0] + bits[1] + bits[2] + bits[3];
}

inline Mask greater(Ints a, Ints b) { return mask_of(a > b); }
inline Mask equal(Ints a, Ints b) { return mask_of(a == b); }

inline Ints to_ints(Doubles low, Doubles high) {
  using Half = std::int32_t __attribute__((vector_size(2 * kLanes)));
  const Half first = __builtin_convertvector(low, Half);
  const Half second = __builtin_convertvector(high, Half);
  return Ints{first[0], first[1], second[0], second[1]};
}

inline void store_first(void* target, Ints lanes, int count) {
  std::memcpy(target, &lanes, count * sizeof(std::int32_t));
}

template <int kBy>
Ints shifted(Ints lanes) {
  if constexpr (kBy == 1) return Ints{lanes[1], lanes[2], lanes[3], 0};
  return Ints{lanes[2], lanes[3], 0, 0};
}

inline void compress(std::int32_t* target, Ints lanes, Mask mask) {
  for (Mask lane = 0; lane < kLanes; ++lane) {
    *target = lanes[lane];
    target += (mask >> lane) & 1U;
  }
}

#endif

// `sums`, plus `amounts` in the lanes where a > b.
inline Ints add_if_greater(Ints sums, Ints amounts, Ints a, Ints b) {
#ifdef __AVX512F__
  const auto where = static_cast<__mmask16>(greater(a, b));
  return same_bits<Ints>(_mm512_mask_add_epi32(raw(sums), where, raw(sums), raw(amounts)));
#else
  return sums + (amounts & (a > b));
#endif
}

// The items from `first` on. Lanes past the end repeat the first item of all.
inline Ints load_or_first(const std::int32_t* items, int first, int count) {
  return lane_numbers() < count - first ? load(items + first) : repeat(items[0]);
}

// Writes `first` plus the number of each lane of `mask`, as `compress` does.
inline void list_lanes(std::int32_t* target, int first, Mask mask) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  store(target, lanes_of(mask) + first);
#else
  compress(target, lane_numbers() + first, mask);
#endif
}

// Combines each lane with all later ones; lanes past the end count as zero.
template <int kBy = 1, class Combine>
[[gnu::always_inline]] inline Ints fold(Ints lanes, Combine combine) {
  if constexpr (kBy < kLanes) return fold<2 * kBy>(combine(lanes, shifted<kBy>(lanes)), combine);
  return lanes;
}

inline Ints suffix_sums(Ints lanes) {
  return fold(lanes, [](Ints a, Ints b) { return a + b; });
}

inline std::int32_t sum_of(Ints lanes) { return suffix_sums(lanes)[0]; }

inline std::int32_t least_of(Ints lanes) {
  return fold(lanes, [](Ints a, Ints b) { return least(a, b); })[0];
}

inline std::int32_t greatest_of(Ints lanes) {
  return fold(lanes, [](Ints a, Ints b) { return greatest(a, b); })[0];
}

}  // namespace gapforest::GAPFOREST_KERNEL_ISA
