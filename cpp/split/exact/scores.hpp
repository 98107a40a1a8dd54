// Each criterion's score of one side of a cut: minus the side's weighted impurity, up to terms that
// no cut changes. A cut's gain must come out proportional to the decrease in impurity, because a
// categorical feature competes with a fraction of it. Only the kernels include this.
#pragma once

#include <cfloat>

#include "split/exact/kernels.hpp"
#include "split/exact/vectors.hpp"

namespace gapforest::split::GAPFOREST_KERNEL_ISA {

template <int kWidth>
struct SweepScores : SweepVectors<kWidth> {
  using Reals = typename SweepVectors<kWidth>::Reals;
  using Bits = typename SweepVectors<kWidth>::Bits;
  using SweepVectors<kWidth>::all;

  // Calls use(score), where score(sum, weight) takes a side's weighted sum of responses and its
  // weight. With two classes, that sum is the weight of the second.
  template <class Use>
  static void with_sum_score(task::Criterion criterion, Use use) {
    switch (criterion) {
      case task::Criterion::gini:
        return use(
            [](Reals second, Reals weight) { return 2 * second * ((second - weight) / weight); });
      case task::Criterion::entropy:
        return use([](Reals second, Reals weight) {
          const Reals first = weight - second;
          return (first * log_of_ratio(first, weight)) + (second * log_of_ratio(second, weight));
        });
      case task::Criterion::squared_error:
        return use([](Reals sum, Reals weight) { return sum * (sum / weight); });
      case task::Criterion::poisson:
        // A mean of zero would make every positive count impossible.
        return use([](Reals sum, Reals weight) {
          return sum > 0 ? sum * log_of_ratio(sum, weight) : all(kForbidden);
        });
      case task::Criterion::absolute_error:
        break;
    }
  }

  // With more classes, a side keeps the sum over classes of some f(weight of the class).
  // change(before, after) is f(after) - f(before), and score(sum, weight) is the side's score.
  struct Gini {
    // f(w) = w^2
    static Reals change(Reals before, Reals after) { return (after - before) * (after + before); }
    static Reals score(Reals sum, Reals weight) { return sum / weight; }
  };

  struct Entropy {
    static Reals f(Reals weight) { return weight * log_of_ratio(weight, all(1)); }
    static Reals change(Reals before, Reals after) { return f(after) - f(before); }
    static Reals score(Reals sum, Reals weight) { return sum - f(weight); }
  };

  // Calls use() with one of those.
  template <class Use>
  static void with_class_score(task::Criterion criterion, Use use) {
    switch (criterion) {
      case task::Criterion::gini:
        return use(Gini{});
      case task::Criterion::entropy:
        return use(Entropy{});
      case task::Criterion::squared_error:
      case task::Criterion::absolute_error:
      case task::Criterion::poisson:
        break;
    }
  }

  // log(a / b) to double precision; the library's logarithm differs between machines. It writes the
  // ratio as 2^e * near / base, with near / base between 2/3 and 3/2, and takes the logarithm of
  // that from the series of 2 artanh((near - base) / (near + base)). Zero gives a finite result.
  static Reals log_of_ratio(Reals a, Reals b) {
    constexpr std::uint64_t kMantissaBits = 52;
    // Makes the difference of any two exponents positive.
    constexpr std::uint64_t kBias = 2048;
    // An integer that is or-ed into the bits of this number is added to its value.
    constexpr double kWholeNumbers = 0x1p52;
    constexpr double kLogOfTwo = 0.693147180559945309;
    // The term after this power is below 1e-16 of the sum.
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
    // Horner's rule, as two independent chains, which halves the latency.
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
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
