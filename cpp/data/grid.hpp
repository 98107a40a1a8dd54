// Two-byte codes that need no sorting, for random thresholds.
//
// A column's values are counted in equal steps from its origin, which is zero or the value nearest
// to zero. The count is then rounded like a small floating-point number: each of the first 2,048
// steps has a code, and every doubling of (steps + 2,048) beyond has 2,048 more. So a skewed column
// keeps its detail near the origin.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/types.hpp"
#include "data/code.hpp"

namespace gapforest::data {

constexpr Code kOriginCode = 1U << 15U;

// |code - kOriginCode| = (bits(steps + kEvenSteps) - bits(kEvenSteps)) >> kDroppedBits, where
// bits() is a float's bit pattern.
constexpr float kEvenSteps = 2048;
constexpr unsigned kDroppedBits = 12;

// The distance from the origin of the greatest value that has `code`, in steps.
[[gnu::always_inline]] inline float steps_to(Code code) {
  const Code offset = code - kOriginCode;
  const auto size = static_cast<std::uint32_t>(offset < 0 ? -offset : offset);
  const auto bits = (size << kDroppedBits) + bit_cast<std::uint32_t>(kEvenSteps);
  const float steps = bit_cast<float>(bits) - kEvenSteps;
  return __builtin_copysignf(steps, static_cast<float>(offset));
}

// A code c with low <= c < high, uniform by value, drawn from a hash of `feature` and `seed`.
// Free of branches, so that a loop over it becomes vector code.
[[gnu::always_inline]] inline Code random_cut(Code low, Code high, FeatureId feature,
                                              std::uint32_t seed) {
  // The finaliser of MurmurHash3.
  std::uint32_t bits = (static_cast<std::uint32_t>(feature) * 0x9e3779b9U) + seed;
  bits = (bits ^ (bits >> 16U)) * 0x85ebca6bU;
  bits = (bits ^ (bits >> 13U)) * 0xc2b2ae35U;
  const float share = static_cast<float>(static_cast<std::int32_t>(bits >> 8U)) * 0x1p-24F;

  const float steps = steps_to(low) + (share * (steps_to(high) - steps_to(low)));
  const auto beyond = bit_cast<std::uint32_t>(__builtin_fabsf(steps) + kEvenSteps) -
                      bit_cast<std::uint32_t>(kEvenSteps);
  const auto size = static_cast<Code>(beyond >> kDroppedBits);
  const Code cut = bit_cast<std::int32_t>(steps) < 0 ? kOriginCode - size - 1 : kOriginCode + size;
  const Code below_high = cut < high ? cut : high - 1;
  return below_high > low ? below_high : low;
}

// A step is a power of two, and every value is under 2^53 steps from zero, so arithmetic is exact.
class Grid {
 public:
  Grid() = default;

  // For a column with these finite extremes.
  Grid(double lowest, double highest) {
    // Fifteen doublings leave the codes within two bytes, and clear of kMissingCode.
    constexpr int kDistanceBits = 26;
    constexpr int kExactBits = 53;
    constexpr int kMinExponent = -1022;
    const auto bits_above = [](double size) {
      return size > 0 ? std::ilogb(size) + 1 : kMinExponent;
    };
    const double origin = std::clamp(0.0, lowest, highest);
    const int exponent = std::max({
        bits_above(std::max(highest - origin, origin - lowest)) - kDistanceBits,
        bits_above(std::max(highest, -lowest)) - kExactBits,
        kMinExponent,
    });
    step_ = std::ldexp(1.0, exponent);
    per_step_ = 1 / step_;
    origin_ = steps_from_zero(origin);
  }

  // For a value between the extremes.
  [[nodiscard]] Code code_of(double value) const {
    const auto steps = static_cast<Code>(steps_from_zero(value) - origin_);
    // A double's mantissa has 29 more bits than a float's.
    constexpr unsigned kDropped = kDroppedBits + 29;
    const auto beyond = bit_cast<std::int64_t>(std::abs(steps) + double{kEvenSteps}) -
                        bit_cast<std::int64_t>(double{kEvenSteps});
    // Adding kLift makes the number positive, and makes the shift round up.
    constexpr std::int64_t kLift = ((std::int64_t{kOriginCode} + 1) * (1ULL << kDropped)) - 1;
    const auto lifted = static_cast<std::uint64_t>(kLift + (steps < 0 ? -beyond : beyond));
    return static_cast<Code>(lifted >> kDropped);
  }

  // A value is at most this if, and only if, its code is at most `code`.
  [[nodiscard]] double upper_edge(Code code) const {
    return static_cast<double>(origin_ + static_cast<std::int64_t>(steps_to(code))) * step_;
  }

 private:
  // Rounded up.
  [[nodiscard]] std::int64_t steps_from_zero(double value) const {
    const auto whole = static_cast<std::int64_t>(value * per_step_);
    return whole + static_cast<std::int64_t>(value > static_cast<double>(whole) * step_);
  }

  double step_ = 1;
  double per_step_ = 1;
  std::int64_t origin_ = 0;
};

}  // namespace gapforest::data
