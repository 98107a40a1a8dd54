// The criteria, and the little that the rest of the core asks about them. A criterion's formulas
// are in two places: task/impurity.cpp for a whole node, and split/exact/scores.hpp for a cut.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace gapforest::task {

enum class Criterion : std::uint8_t { gini, entropy, squared_error, absolute_error, poisson };

// What a criterion needs to know about a set of rows, besides their total weight.
enum class Statistic : std::uint8_t {
  // The weight of each class.
  class_weights,
  // The weighted sum of the responses. The criterion ignores a shift of them all, so they are
  // centred first, which keeps their precision under a huge common part.
  centred_sum,
  // The same, for a criterion that a shift would change.
  raw_sum,
  // The weighted median, and the distances from it.
  median,
};

// Two kinds of impurity have specialised kernels. The Gini impurity is the summed variance of the
// 0/1 indicators of the classes. `other` is always correct, and only slower.
enum class ImpurityKind : std::uint8_t { variance, entropy, other };

struct CriterionTraits {
  // As Python spells it.
  const char* name;
  Statistic statistic;
  ImpurityKind kind;
};

// In the order of the enum.
inline constexpr std::array kCriteria{
    CriterionTraits{"gini", Statistic::class_weights, ImpurityKind::variance},
    CriterionTraits{"entropy", Statistic::class_weights, ImpurityKind::entropy},
    CriterionTraits{"squared_error", Statistic::centred_sum, ImpurityKind::variance},
    CriterionTraits{"absolute_error", Statistic::median, ImpurityKind::other},
    CriterionTraits{"poisson", Statistic::raw_sum, ImpurityKind::other},
};

constexpr const CriterionTraits& traits_of(Criterion criterion) {
  return kCriteria[static_cast<std::size_t>(criterion)];
}

}  // namespace gapforest::task
