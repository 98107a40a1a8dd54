// Vectors as wide as the instruction set of the including file, and the few operations on them that
// C++ operators cannot spell. Only the kernels include this: code compiled for one instruction set
// must never be shared with another, so it lives in a namespace named after the set.
#pragma once

#include <cstdint>
#include <cstring>

#include "base/types.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace gapforest::simd::GAPFOREST_KERNEL_ISA {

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

// Twice as many.
using Shorts = std::uint16_t __attribute__((vector_size(4 * kLanes)));
// Four times as many. Their sums wrap.
using Bytes = std::int8_t __attribute__((vector_size(4 * kLanes)));
constexpr std::int32_t kGreatestByte = 127;
// Four lanes, whatever the instruction set.
using Quad = std::int32_t __attribute__((vector_size(16)));

struct Pair {
  Ints first;
  Ints second;
};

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

inline Ints broadcast(std::int32_t value) { return Ints{} + value; }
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
Vector min(Vector a, Vector b) {
  return a < b ? a : b;
}

template <class Vector>
Vector max(Vector a, Vector b) {
  return a > b ? a : b;
}

// greater, equal   the lanes where the comparison holds
// to_ints          the whole parts of two vectors of doubles
// store_first      writes that many lanes, and nothing else
// store_bytes      writes each lane as the nearest signed byte
// sums_of_bytes    each lane gets the sum of its bytes, taken as unsigned
// shifted<n>       lane i gets lane i + n, or zero
// interleaved      within each four lanes, a0 b0 a1 b1 and a2 b2 a3 b3
// ..._in_twos      within each four lanes, a0 a1 b0 b1 and a2 a3 b2 b3
// compressed       the lanes of `mask` side by side, followed by anything
#ifdef __AVX512F__

inline __m512i raw(Ints lanes) { return bit_cast<__m512i>(lanes); }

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
  return bit_cast<Ints>(_mm512_inserti32x8(first, _mm512_maskz_cvttpd_epi32(0xff, high), 1));
}

inline void store_first(void* target, Ints lanes, int count) {
  _mm512_mask_storeu_epi32(target, static_cast<__mmask16>(first_lanes(count)), raw(lanes));
}

inline void store_bytes(void* target, Ints lanes) {
  store(target, _mm512_maskz_cvtsepi32_epi8(0xffff, raw(lanes)));
}

inline Ints sums_of_bytes(Bytes bytes) {
  const __m512i twos = _mm512_maddubs_epi16(bit_cast<__m512i>(bytes), _mm512_set1_epi8(1));
  return bit_cast<Ints>(_mm512_madd_epi16(twos, _mm512_set1_epi16(1)));
}

inline Pair interleaved(Ints a, Ints b) {
  return {
      bit_cast<Ints>(_mm512_maskz_unpacklo_epi32(0xffff, raw(a), raw(b))),
      bit_cast<Ints>(_mm512_maskz_unpackhi_epi32(0xffff, raw(a), raw(b))),
  };
}

inline Pair interleaved_in_twos(Ints a, Ints b) {
  return {
      bit_cast<Ints>(_mm512_maskz_unpacklo_epi64(0xff, raw(a), raw(b))),
      bit_cast<Ints>(_mm512_maskz_unpackhi_epi64(0xff, raw(a), raw(b))),
  };
}

template <int kBy>
Ints shifted(Ints lanes) {
  return bit_cast<Ints>(_mm512_maskz_alignr_epi32(0xffff, raw(Ints{}), raw(lanes), kBy));
}

inline Ints compressed(Ints lanes, Mask mask) {
  return bit_cast<Ints>(_mm512_maskz_compress_epi32(static_cast<__mmask16>(mask), raw(lanes)));
}

#elif defined(__AVX2__)

inline __m256i raw(Ints lanes) { return bit_cast<__m256i>(lanes); }
inline Mask greater(Ints a, Ints b) { return _mm256_movemask_ps(bit_cast<__m256>(a > b)); }
inline Mask equal(Ints a, Ints b) { return _mm256_movemask_ps(bit_cast<__m256>(a == b)); }

inline Ints to_ints(Doubles low, Doubles high) {
  return bit_cast<Ints>(_mm256_set_m128i(_mm256_cvttpd_epi32(high), _mm256_cvttpd_epi32(low)));
}

inline void store_first(void* target, Ints lanes, int count) {
  _mm256_maskstore_epi32(static_cast<int*>(target), raw(lane_numbers() < count), raw(lanes));
}

inline void store_bytes(void* target, Ints lanes) {
  const __m128i shorts =
      _mm_packs_epi32(_mm256_castsi256_si128(raw(lanes)), _mm256_extracti128_si256(raw(lanes), 1));
  store(target, _mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts)));
}

inline Ints sums_of_bytes(Bytes bytes) {
  const __m256i twos = _mm256_maddubs_epi16(bit_cast<__m256i>(bytes), _mm256_set1_epi8(1));
  return bit_cast<Ints>(_mm256_madd_epi16(twos, _mm256_set1_epi16(1)));
}

inline Pair interleaved(Ints a, Ints b) {
  return {
      bit_cast<Ints>(_mm256_unpacklo_epi32(raw(a), raw(b))),
      bit_cast<Ints>(_mm256_unpackhi_epi32(raw(a), raw(b))),
  };
}

inline Pair interleaved_in_twos(Ints a, Ints b) {
  return {
      bit_cast<Ints>(_mm256_unpacklo_epi64(raw(a), raw(b))),
      bit_cast<Ints>(_mm256_unpackhi_epi64(raw(a), raw(b))),
  };
}

inline Ints pick(Ints lanes, Ints sources) {
  return bit_cast<Ints>(_mm256_permutevar8x32_epi32(raw(lanes), raw(sources)));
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
  return bit_cast<Ints>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kLaneLists.lists[mask])));
}

inline Ints compressed(Ints lanes, Mask mask) { return pick(lanes, lanes_of(mask)); }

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

inline void store_bytes(void* target, Ints lanes) {
  using Four = std::int8_t __attribute__((vector_size(kLanes)));
  lanes = min(max(lanes, broadcast(-kGreatestByte - 1)), broadcast(kGreatestByte));
  store(target, __builtin_convertvector(lanes, Four));
}

inline Ints sums_of_bytes(Bytes bytes) {
  const Ints twos = (bit_cast<Ints>(bytes) & 0xff00ff) + ((bit_cast<Ints>(bytes) >> 8) & 0xff00ff);
  return (twos & 0xffff) + (twos >> 16);
}

inline Pair interleaved(Ints a, Ints b) {
  return {Ints{a[0], b[0], a[1], b[1]}, Ints{a[2], b[2], a[3], b[3]}};
}

inline Pair interleaved_in_twos(Ints a, Ints b) {
  return {Ints{a[0], a[1], b[0], b[1]}, Ints{a[2], a[3], b[2], b[3]}};
}

template <int kBy>
Ints shifted(Ints lanes) {
  if constexpr (kBy == 1) return Ints{lanes[1], lanes[2], lanes[3], 0};
  return Ints{lanes[2], lanes[3], 0, 0};
}

inline Ints compressed(Ints lanes, Mask mask) {
  Ints chosen{};
  for (Mask lane = 0, count = 0; lane < kLanes; ++lane) {
    chosen[count] = lanes[lane];
    count += (mask >> lane) & 1U;
  }
  return chosen;
}

#endif

// Writes the lanes of `mask` side by side, and may overwrite a whole vector.
inline void compress(void* target, Ints lanes, Mask mask) {
  store(target, compressed(lanes, mask));
}

// `sums`, plus `amounts` in the lanes where a > b.
inline Ints add_if_greater(Ints sums, Ints amounts, Ints a, Ints b) {
#ifdef __AVX512F__
  const auto where = static_cast<__mmask16>(greater(a, b));
  return bit_cast<Ints>(_mm512_mask_add_epi32(raw(sums), where, raw(sums), raw(amounts)));
#else
  return sums + (amounts & (a > b));
#endif
}

inline Bytes add_if_greater(Bytes sums, Bytes amounts, Bytes a, Bytes b) {
#ifdef __AVX512F__
  const auto whole = [](Bytes bytes) { return bit_cast<__m512i>(bytes); };
  const __mmask64 where = _mm512_cmpgt_epi8_mask(whole(a), whole(b));
  return bit_cast<Bytes>(_mm512_mask_add_epi8(whole(sums), where, whole(sums), whole(amounts)));
#else
  return sums + (amounts & (a > b));
#endif
}

// The items from `first` on. Lanes past the end repeat the first item of all.
inline Ints load_or_first(const std::int32_t* items, int first, int count) {
  return lane_numbers() < count - first ? load(items + first) : broadcast(items[0]);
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

// Lane j combines all the lanes of vectors[j], at a third of the cost of folding each of the four.
template <class Combine>
[[gnu::always_inline]] inline Quad fold_four(const Ints* vectors, Combine combine) {
  const auto both = [=](Pair pair) { return combine(pair.first, pair.second); };
  const Ints upper = both(interleaved(vectors[0], vectors[1]));
  const Ints lower = both(interleaved(vectors[2], vectors[3]));
  const Ints folded = fold<4>(both(interleaved_in_twos(upper, lower)), combine);
  return load<Quad>(&folded);
}

inline Ints suffix_sums(Ints lanes) {
  return fold(lanes, [](Ints a, Ints b) { return a + b; });
}

inline std::int32_t sum_of(Ints lanes) { return suffix_sums(lanes)[0]; }

inline std::int32_t reduce_min(Ints lanes) {
  return fold(lanes, [](Ints a, Ints b) { return min(a, b); })[0];
}

inline std::int32_t reduce_max(Ints lanes) {
  return fold(lanes, [](Ints a, Ints b) { return max(a, b); })[0];
}

}  // namespace gapforest::simd::GAPFOREST_KERNEL_ISA
