// The NEON back end. Every 64-bit Arm processor has NEON, so there it is the baseline and nothing
// is chosen at run time. Include lanes.hpp, which describes the operations.
#pragma once

#include <arm_neon.h>

#include "simd/without_masks.hpp"

namespace gapforest::simd {
inline namespace GAPFOREST_KERNEL_ISA {

inline int32x4_t raw(Ints lanes) { return bit_cast<int32x4_t>(lanes); }

inline int count_true(Mask mask) { return __builtin_popcount(mask); }

// No instruction gathers the lanes' top bits. Each lane keeps its own bit, and they are summed.
inline Mask to_mask(Ints comparison) { return vaddvq_s32(raw(comparison & Ints{1, 2, 4, 8})); }

inline Mask to_mask(Longs comparison) {
  return vaddvq_s64(bit_cast<int64x2_t>(comparison & Longs{1, 2}));
}

inline Mask greater(Ints a, Ints b) { return to_mask(a > b); }
inline Mask equal(Ints a, Ints b) { return to_mask(a == b); }
inline Mask greater(Doubles a, Doubles b) { return to_mask(a > b); }
inline Mask less_equal(Doubles a, Doubles b) { return to_mask(a <= b); }

inline BlendMask blend_mask(std::uint64_t bits) {
  return bit_cast<BlendMask>(vtstq_u64(vdupq_n_u64(bits), bit_cast<uint64x2_t>(Longs{1, 2})));
}

inline Ints to_ints(Doubles low, Doubles high) {
  const int64x2_t first = vcvtq_s64_f64(bit_cast<float64x2_t>(low));
  const int64x2_t second = vcvtq_s64_f64(bit_cast<float64x2_t>(high));
  return bit_cast<Ints>(vuzp1q_s32(vreinterpretq_s32_s64(first), vreinterpretq_s32_s64(second)));
}

inline Ints sum_bytes(Bytes bytes) {
  return bit_cast<Ints>(vpaddlq_u16(vpaddlq_u8(bit_cast<uint8x16_t>(bytes))));
}

inline Ints load_widened(const std::uint8_t* source) {
  const uint8x8_t bytes = vreinterpret_u8_u32(vdup_n_u32(load<std::uint32_t>(source)));
  return bit_cast<Ints>(vmovl_u16(vget_low_u16(vmovl_u8(bytes))));
}

inline Ints load_widened(const std::uint16_t* source) {
  return bit_cast<Ints>(vmovl_u16(load<uint16x4_t>(source)));
}

inline SignedShorts load_shorts(const std::uint8_t* source) {
  return bit_cast<SignedShorts>(vmovl_u8(vld1_u8(source)));
}

inline Bytes load_repeated(const void* source) { return load<Bytes>(source); }

inline void store_saturated(void* target, Ints lanes) {
  const int16x4_t shorts = vqmovn_s32(raw(lanes));
  const int8x8_t bytes = vqmovn_s16(vcombine_s16(shorts, shorts));
  store(target, vget_lane_s32(vreinterpret_s32_s8(bytes), 0));
}

inline Pair interleave(Ints a, Ints b) {
  return {bit_cast<Ints>(vzip1q_s32(raw(a), raw(b))), bit_cast<Ints>(vzip2q_s32(raw(a), raw(b)))};
}

inline Pair interleave_pairs(Ints a, Ints b) {
  const auto first = bit_cast<int64x2_t>(a);
  const auto second = bit_cast<int64x2_t>(b);
  return {bit_cast<Ints>(vzip1q_s64(first, second)), bit_cast<Ints>(vzip2q_s64(first, second))};
}

// NEON cannot compress, but it looks up bytes in a vector. This lists the bytes of each mask.
struct ByteTable {
  static constexpr Mask kCount = Mask{1} << Mask{kLanes};
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): see dispatch.hpp.
  std::uint8_t bytes[kCount][sizeof(Ints)] = {};

  constexpr ByteTable() {
    for (Mask mask = 0; mask < kCount; ++mask) {
      for (std::uint8_t byte = 0, count = 0; byte < sizeof(Ints); ++byte) {
        if ((mask >> (byte / sizeof(std::int32_t))) % 2 != 0) bytes[mask][count++] = byte;
      }
    }
  }
};
constexpr ByteTable kByteTable;

inline Ints compress_lanes(Ints lanes, Mask mask) {
  return bit_cast<Ints>(vqtbl1q_u8(bit_cast<uint8x16_t>(lanes), vld1q_u8(kByteTable.bytes[mask])));
}

inline Ints compress_longs(Ints lanes, Mask mask) {
  return compress_lanes(lanes, double_each_bit(mask));
}

inline Ints true_indices(Mask mask) { return compress_lanes(iota(), mask); }

}  // namespace GAPFOREST_KERNEL_ISA
}  // namespace gapforest::simd
