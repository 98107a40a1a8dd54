// Each criterion's score of one side of a cut: minus the side's weighted impurity, up to terms that
// no cut changes. A cut's gain must come out proportional to the decrease in impurity, because a
// categorical feature competes with a fraction of it. Only the kernels include this.
#pragma once

#include "simd/logarithm.hpp"
#include "split/exact/kernels.hpp"
#include "split/exact/vectors.hpp"

namespace gapforest::split::GAPFOREST_KERNEL_ISA {

template <int kWidth>
struct SweepScores : SweepVectors<kWidth> {
  using Reals = typename SweepVectors<kWidth>::Reals;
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
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
