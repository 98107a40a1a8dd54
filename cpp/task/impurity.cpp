#include "task/impurity.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "simd/logarithm.hpp"

namespace gapforest::task {

double class_impurity(Criterion criterion, Span<const SlotValue> classes, double weight) {
  // The sum over classes of p * loss(p), where p is the class's share.
  const auto expected = [&](auto loss) {
    double sum = 0;
    for (const SlotValue& entry : classes) {
      const double share = entry.value / weight;
      if (share > 0) sum += share * loss(share);
    }
    return sum;
  };
  switch (criterion) {
    case Criterion::gini:
      return expected([](double share) { return 1 - share; });
    case Criterion::entropy:
      return expected(
          [](double share) { return simd::log_of_ratio(1.0, share) / simd::kLogOfTwo; });
    case Criterion::squared_error:
    case Criterion::absolute_error:
    case Criterion::poisson:
      break;
  }
  throw std::logic_error("The criterion is not one for classes.");
}

ConstantFit ConstantFitter::fit(const NodeRows& rows, const double* targets, double weight,
                                ConstantFit least_squares) {
  const auto weighted_sum = [&](auto term) {
    double sum = 0;
    for (int i = 0; i < rows.count; ++i) sum += rows.weights[i] * term(targets[i]);
    return sum;
  };
  switch (criterion_) {
    case Criterion::squared_error:
      return least_squares;
    case Criterion::absolute_error: {
      const double median = weighted_median(rows, targets, weight);
      return {median, weighted_sum([=](double y) { return std::abs(y - median); })};
    }
    case Criterion::poisson: {
      // Summed anew, because the mean of offsets from a target could round to zero or below.
      const double mean = weighted_sum([](double y) { return y; }) / weight;
      return {mean, weighted_sum([=](double y) { return y * simd::log_of_ratio(y, mean); })};
    }
    case Criterion::gini:
    case Criterion::entropy:
      break;
  }
  throw std::logic_error("The criterion is not one for numbers.");
}

// If exactly half the weight lies at or below some target, the median is midway to the next one.
double ConstantFitter::weighted_median(const NodeRows& rows, const double* targets, double weight) {
  sorted_.clear();
  for (int i = 0; i < rows.count; ++i) sorted_.emplace_back(targets[i], rows.weights[i]);
  std::sort(sorted_.begin(), sorted_.end());
  double below = 0;
  for (std::size_t i = 0; i + 1 < sorted_.size(); ++i) {
    below += sorted_[i].second;
    if (2 * below == weight) return (sorted_[i].first + sorted_[i + 1].first) / 2;
    if (2 * below > weight) return sorted_[i].first;
  }
  return sorted_.back().first;
}

}  // namespace gapforest::task
