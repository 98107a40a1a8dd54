#include "split/sample.hpp"

#include <algorithm>

namespace gapforest::split {

Range Sample::fill(const model::Bag& bag) {
  const std::size_t n_outputs = problem_->n_outputs();
  size_ = bag.rows.size();
  double least_weight = kInfinity;
  double greatest_weight = 0;
  for (const double weight : bag.weights) {
    least_weight = std::min(least_weight, weight);
    greatest_weight = std::max(greatest_weight, weight);
  }
  greatest_weight_ = greatest_weight;
  has_equal_weights_ = least_weight == greatest_weight;
  RowId* padding = std::copy(bag.rows.begin(), bag.rows.end(), rows_.at_least(size_ + kPadding));
  std::fill_n(padding, kPadding, 0);
  if (problem_->is_lean()) {
    std::transform(bag.weights.begin(), bag.weights.end(),
                   whole_weights_.at_least(size_ + kPadding),
                   [](double weight) { return static_cast<std::int32_t>(weight); });
    return {0, static_cast<int>(size_)};
  }
  double* next = reals_.at_least(((1 + n_outputs) * size_) + kPadding);
  next = std::copy(bag.weights.begin(), bag.weights.end(), next);
  for (std::size_t output = 0; output < n_outputs; ++output) {
    for (const RowId row : bag.rows) *next++ = problem_->targets.value(row, output);
  }
  return {0, static_cast<int>(size_)};
}

int Sample::partition(Range range, const Code* codes, Code cut, Buffer<double>& spare) {
  const Kernels& kernels = *problem_->kernels;
  const auto [begin, count] = range;
  double* room = spare.at_least(count + kPadding);
  if (problem_->is_lean()) {
    if (!has_equal_weights_)
      kernels.partition_ints(codes, count, cut, &whole_weights_[begin], room);
  } else {
    for (std::size_t array = has_equal_weights_ ? 1 : 0; array <= problem_->n_outputs(); ++array) {
      kernels.partition_reals(codes, count, cut, &reals_[(array * size_) + begin], room);
    }
  }
  return kernels.partition_ints(codes, count, cut, &rows_[begin], room);
}

}  // namespace gapforest::split
