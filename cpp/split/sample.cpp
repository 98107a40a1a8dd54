#include "split/sample.hpp"

#include <algorithm>

namespace gapforest {

Range Sample::fill(const Bag& bag) {
  const std::size_t n_outputs = problem_->n_outputs();
  size_ = bag.rows.size();
  has_equal_weights_ = std::all_of(bag.weights.begin(), bag.weights.end(),
                                   [&](double weight) { return weight == bag.weights[0]; });
  RowId* padding = std::copy(bag.rows.begin(), bag.rows.end(), rows_.at_least(size_ + kPadding));
  std::fill_n(padding, kPadding, 0);
  double* next = reals_.at_least(((1 + n_outputs) * size_) + kPadding);
  next = std::copy(bag.weights.begin(), bag.weights.end(), next);
  for (std::size_t output = 0; output < n_outputs; ++output) {
    for (const RowId row : bag.rows) *next++ = problem_->targets.value(row, output);
  }
  return {0, static_cast<int>(size_)};
}

int Sample::partition(Range range, const Code* codes, Code cut, Buffer<double>& spare) {
  const std::size_t first = has_equal_weights_ ? 1 : 0;
  const RowArrays arrays{
      range.count,
      rows_.data() + range.begin,
      reals_.data() + (first * size_) + range.begin,
      1 + problem_->n_outputs() - first,
      size_,
      spare.at_least(range.count + kPadding),
  };
  return problem_->kernels->partition(codes, cut, arrays);
}

}  // namespace gapforest
