#include "split/sample.hpp"

#include <algorithm>

namespace gapforest {

Range Sample::fill(const Bag& bag) {
  const std::size_t n_outputs = problem_->n_outputs();
  size_ = bag.rows.size();
  has_equal_weights_ = std::all_of(bag.weights.begin(), bag.weights.end(),
                                   [&](double weight) { return weight == bag.weights[0]; });
  spare_rows_.at_least(size_ + kPadding);
  spare_reals_.at_least(size_ + kPadding);
  std::copy(bag.rows.begin(), bag.rows.end(), rows_.at_least(size_ + kPadding));
  double* next = reals_.at_least(((1 + n_outputs) * size_) + kPadding);
  next = std::copy(bag.weights.begin(), bag.weights.end(), next);
  for (std::size_t output = 0; output < n_outputs; ++output) {
    for (const RowId row : bag.rows) *next++ = problem_->targets.value(row, output);
  }
  return {0, static_cast<int>(size_)};
}

int Sample::partition(Range range, const Code* codes, Code cut) {
  const Kernels& kernels = *problem_->kernels;
  for (std::size_t array = has_equal_weights_ ? 1 : 0; array <= problem_->n_outputs(); ++array) {
    double* items = reals_.data() + (array * size_) + range.begin;
    kernels.partition_reals(codes, range.count, cut, items, spare_reals_.data());
  }
  RowId* rows = rows_.data() + range.begin;
  return kernels.partition_rows(codes, range.count, cut, rows, spare_rows_.data());
}

}  // namespace gapforest
