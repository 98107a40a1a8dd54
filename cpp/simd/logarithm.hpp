// The core's one logarithm, for a double or a vector of them. The C library's differs in its last
// bit between systems and processors, and so would the trees and bags that depend on it.
#pragma once

#include <cfloat>
#include <cstdint>

#include "simd/vector.hpp"

namespace gapforest::simd {
inline namespace GAPFOREST_KERNEL_ISA {

constexpr double kLogOfTwo = 0.693147180559945309;

// log(a / b) to double precision. It writes the ratio as 2^e * near / base, with near / base
// between 2/3 and 3/2, and takes the logarithm of that from the series of
// 2 artanh((near - base) / (near + base)). Zero gives a finite result.
template <class Reals>
[[gnu::always_inline]] inline Reals log_of_ratio(Reals a, Reals b) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the quotient is 1 for a plain double.
  using Bits = Vec<std::uint64_t, sizeof(Reals) / sizeof(Lane<Reals>)>;
  constexpr std::uint64_t kMantissaBits = 52;
  // Makes the difference of any two exponents positive.
  constexpr std::uint64_t kBias = 2048;
  // An integer that is or-ed into the bits of this number is added to its value.
  constexpr double kWholeNumbers = 0x1p52;
  // The term after this power is below 1e-16 of the sum.
  constexpr int kLastPower = 21;
  constexpr double kOne = 1;

  const Bits top = bit_cast<Bits>(max(a, broadcast<Reals>(DBL_MIN)));
  const Bits bottom = bit_cast<Bits>(max(b, broadcast<Reals>(DBL_MIN)));
  const Bits rounded = top - bottom + (((2 * kBias) + 1) << (kMantissaBits - 1));
  const Bits biased = rounded >> kMantissaBits;
  const Reals exponent =
      bit_cast<Reals>(biased | bit_cast<std::uint64_t>(kWholeNumbers)) - (kWholeNumbers + kBias);
  // Both are moved near 1, where their sum cannot overflow.
  const Bits shift = (bottom >> kMantissaBits << kMantissaBits) - bit_cast<std::uint64_t>(kOne);
  const auto near = bit_cast<Reals>(top - shift - ((biased - kBias) << kMantissaBits));
  const auto base = bit_cast<Reals>(bottom - shift);
  // Horner's rule, as two independent chains, which halves the latency.
  const Reals ratio = (near - base) / (near + base);
  const Reals square = ratio * ratio;
  const Reals fourth = square * square;
  auto even = broadcast<Reals>(2.0 / kLastPower);
  auto odd = broadcast<Reals>(2.0 / (kLastPower - 2));
  for (int power = kLastPower - 4; power > 1; power -= 4) {
    even = (even * fourth) + (2.0 / power);
    odd = (odd * fourth) + (2.0 / (power - 2));
  }
  const Reals series = (even * fourth) + (odd * square) + 2;
  return (exponent * kLogOfTwo) + (ratio * series);
}

}  // namespace GAPFOREST_KERNEL_ISA
}  // namespace gapforest::simd
