// What the back ends without mask registers share. There, a comparison gives a vector whose lanes
// are all ones or all zeros.
#pragma once

#include "simd/vector.hpp"

namespace gapforest::simd {
inline namespace GAPFOREST_KERNEL_ISA {

constexpr bool kHasMaskRegisters = false;

using BlendMask = Longs;

// Bit operations run on more execution ports than a blend instruction does.
inline Doubles blend(BlendMask mask, Doubles a, Doubles b) {
  const auto bits = bit_cast<Longs>(b);
  return bit_cast<Doubles>(bits ^ (mask & (bits ^ bit_cast<Longs>(a))));
}

inline Ints add_if_greater(Ints sums, Ints amounts, Ints a, Ints b) {
  return sums + (amounts & (a > b));
}

inline Bytes add_if_greater(Bytes sums, Bytes amounts, Bytes a, Bytes b) {
  return sums + (amounts & (a > b));
}

// Turns a mask of up to four 64-bit lanes into the mask of their 32-bit halves.
inline Mask double_each_bit(Mask mask) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): see dispatch.hpp.
  static constexpr std::uint8_t kDoubled[] = {
      0x00, 0x03, 0x0c, 0x0f, 0x30, 0x33, 0x3c, 0x3f,
      0xc0, 0xc3, 0xcc, 0xcf, 0xf0, 0xf3, 0xfc, 0xff,
  };
  return kDoubled[mask];
}

}  // namespace GAPFOREST_KERNEL_ISA
}  // namespace gapforest::simd
