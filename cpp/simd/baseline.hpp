// The portable back end: 16-byte vectors, and no intrinsics. Include lanes.hpp, which describes the
// operations.
#pragma once

#include "simd/without_masks.hpp"

namespace gapforest::simd {
inline namespace GAPFOREST_KERNEL_ISA {

// Plain x86-64 has no population count. Hexadecimal digit i of the constant is that of mask i.
inline int count_true(Mask mask) {
  return static_cast<int>((0x4332322132212110U >> (4 * mask)) & 15U);
}

inline Mask to_mask(Ints comparison) {
  const Ints bits = comparison & Ints{1, 2, 4, 8};
  return bits[0] + bits[1] + bits[2] + bits[3];
}

inline Mask to_mask(Longs comparison) {
  const Longs bits = comparison & Longs{1, 2};
  return bits[0] + bits[1];
}

inline Mask greater(Ints a, Ints b) { return to_mask(a > b); }
inline Mask equal(Ints a, Ints b) { return to_mask(a == b); }
inline Mask greater(Doubles a, Doubles b) { return to_mask(a > b); }
inline Mask less_equal(Doubles a, Doubles b) { return to_mask(a <= b); }

inline BlendMask blend_mask(std::uint64_t bits) {
  return -Longs{static_cast<std::int64_t>(bits & 1U), static_cast<std::int64_t>((bits >> 1U) & 1U)};
}

inline Ints to_ints(Doubles low, Doubles high) {
  using Half = Vec<std::int32_t, kLanes / 2>;
  const Half first = __builtin_convertvector(low, Half);
  const Half second = __builtin_convertvector(high, Half);
  return Ints{first[0], first[1], second[0], second[1]};
}

inline Ints sum_bytes(Bytes bytes) {
  const Ints twos = (bit_cast<Ints>(bytes) & 0xff00ff) + ((bit_cast<Ints>(bytes) >> 8) & 0xff00ff);
  return (twos & 0xffff) + (twos >> 16);
}

// Interleaving with zeros is what compilers turn into one instruction. It widens on a little-endian
// processor.
inline Ints widen_first_four(Shorts lanes) {
  return bit_cast<Ints>(Shorts{lanes[0], 0, lanes[1], 0, lanes[2], 0, lanes[3], 0});
}

inline Ints load_widened(const std::uint16_t* source) {
  return widen_first_four(bit_cast<Shorts>(Longs{load<std::int64_t>(source), 0}));
}

inline Shorts widen_first_eight(Bytes b) {
  return bit_cast<Shorts>(
      Bytes{b[0], 0, b[1], 0, b[2], 0, b[3], 0, b[4], 0, b[5], 0, b[6], 0, b[7], 0});
}

inline Ints load_widened(const std::uint8_t* source) {
  return widen_first_four(
      widen_first_eight(bit_cast<Bytes>(Ints{load<std::int32_t>(source), 0, 0, 0})));
}

inline SignedShorts load_shorts(const std::uint8_t* source) {
  return bit_cast<SignedShorts>(
      widen_first_eight(bit_cast<Bytes>(Longs{load<std::int64_t>(source), 0})));
}

inline Bytes load_repeated(const void* source) { return load<Bytes>(source); }

inline void store_saturated(void* target, Ints lanes) {
  using FourBytes = Vec<std::int8_t, kLanes>;
  lanes = min(max(lanes, broadcast(-kMaxByte - 1)), broadcast(kMaxByte));
  store(target, __builtin_convertvector(lanes, FourBytes));
}

inline Pair interleave(Ints a, Ints b) {
  return {Ints{a[0], b[0], a[1], b[1]}, Ints{a[2], b[2], a[3], b[3]}};
}

inline Pair interleave_pairs(Ints a, Ints b) {
  return {Ints{a[0], a[1], b[0], b[1]}, Ints{a[2], a[3], b[2], b[3]}};
}

inline Ints compress_lanes(Ints lanes, Mask mask) {
  Ints chosen{};
  for (Mask lane = 0, count = 0; lane < kLanes; ++lane) {
    chosen[count] = lanes[lane];
    count += (mask >> lane) & 1U;
  }
  return chosen;
}

inline Ints compress_longs(Ints lanes, Mask mask) {
  return compress_lanes(lanes, double_each_bit(mask));
}

inline Ints true_indices(Mask mask) { return compress_lanes(iota(), mask); }

}  // namespace GAPFOREST_KERNEL_ISA
}  // namespace gapforest::simd
