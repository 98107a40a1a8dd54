// The criteria of the sweep. Each scores one side of a cut as minus its weighted impurity, up to
// terms that no cut changes. Only kernels include this.
#pragma once

#include <cfloat>

#include "split/sweep_kernels.hpp"
#include "split/sweep_vectors.hpp"

namespace gapforest::split::GAPFOREST_KERNEL_ISA {

template <int kWidth>
struct SweepScores : SweepVectors<kWidth> {
  using Reals = typename SweepVectors<kWidth>::Reals;
  using Bits = typename SweepVectors<kWidth>::Bits;
  using SweepVectors<kWidth>::all;

  // log(a / b) to double precision. The library's logarithm differs between machines.
  static Reals log_of_ratio(Reals a, Reals b) {
    constexpr std::uint64_t kMantissaBits = 52;
    // Makes the difference of any two exponents positive.
    constexpr std::uint64_t kBias = 2048;
    constexpr double kWholeNumbers = 0x1p52;
    constexpr double kLogOfTwo = 0.693147180559945309;
    // The ratio is brought within 2/3 to 3/2, where the next term is below 1e-16 of the sum.
    constexpr int kLastPower = 21;
    constexpr double kOne = 1;

    const Bits top = bit_cast<Bits>(max(a, all(DBL_MIN)));
    const Bits bottom = bit_cast<Bits>(max(b, all(DBL_MIN)));
    const Bits rounded = top - bottom + (((2 * kBias) + 1) << (kMantissaBits - 1));
    const Bits biased = rounded >> kMantissaBits;
    const Reals exponent =
        bit_cast<Reals>(biased | bit_cast<std::uint64_t>(kWholeNumbers)) - (kWholeNumbers + kBias);
    // Both are moved near 1, where their sum cannot overflow.
    const Bits shift = (bottom >> kMantissaBits << kMantissaBits) - bit_cast<std::uint64_t>(kOne);
    const auto near = bit_cast<Reals>(top - shift - ((biased - kBias) << kMantissaBits));
    const auto base = bit_cast<Reals>(bottom - shift);
    // The series of 2 artanh, as two chains that run side by side.
    const Reals ratio = (near - base) / (near + base);
    const Reals square = ratio * ratio;
    const Reals fourth = square * square;
    Reals even = all(2.0 / kLastPower);
    Reals odd = all(2.0 / (kLastPower - 2));
    for (int power = kLastPower - 4; power > 1; power -= 4) {
      even = (even * fourth) + (2.0 / power);
      odd = (odd * fourth) + (2.0 / (power - 2));
    }
    const Reals series = (even * fourth) + (odd * square) + 2;
    return (exponent * kLogOfTwo) + (ratio * series);
  }

  static Reals squared_error(Reals sum, Reals weight) { return sum * (sum / weight); }

  // A mean of zero would make every positive count impossible.
  static Reals poisson(Reals sum, Reals weight) {
    return sum > 0 ? sum * log_of_ratio(sum, weight) : all(kForbidden);
  }

  static Reals gini_of_two(Reals second, Reals weight) {
    return 2 * second * ((second - weight) / weight);
  }

  static Reals entropy_of_two(Reals second, Reals weight) {
    const Reals first = weight - second;
    return (first * log_of_ratio(first, weight)) + (second * log_of_ratio(second, weight));
  }

  // With more classes, a side keeps the sum over them of a function of their weights.
  struct Gini {
    static Reals change(Reals before, Reals after) { return (after - before) * (after + before); }
    static Reals score(Reals sum, Reals weight) { return sum / weight; }
  };

  struct Entropy {
    static Reals term(Reals weight) { return weight * log_of_ratio(weight, all(1)); }
    static Reals change(Reals before, Reals after) { return term(after) - term(before); }
    static Reals score(Reals sum, Reals weight) { return sum - term(weight); }
  };
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
