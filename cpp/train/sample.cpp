#include "train/sample.hpp"

#include <algorithm>

#include "base/prefetch.hpp"

namespace gapforest::train {

using task::kPadding;

Sample::Sample(const task::TableTargets& targets)
    : targets_(&targets.targets),
      kernels_(&simd::chosen_kernels<Kernels>()),
      labels_are_implicit_(targets.format.labels_are_implicit),
      n_real_arrays_(labels_are_implicit_ ? 0 : 1 + targets_->outputs.count()) {}

void Sample::resize(std::size_t size) {
  size_ = size;
  std::fill_n(numbers_.at_least(size + kPadding) + size, kPadding, 0);
  if (labels_are_implicit_) {
    whole_weights_.at_least(size + kPadding);
  } else {
    reals_.at_least((n_real_arrays_ * size) + kPadding);
  }
}

Range Sample::fill(const model::Bag& bag) {
  double min_weight = kInfinity;
  double max_weight = 0;
  for (const double weight : bag.weights) {
    min_weight = std::min(min_weight, weight);
    max_weight = std::max(max_weight, weight);
  }
  max_weight_ = max_weight;
  has_equal_weights_ = min_weight == max_weight;

  resize(bag.rows.size());
  std::copy(bag.rows.begin(), bag.rows.end(), numbers_.data());
  if (labels_are_implicit_) {
    std::transform(bag.weights.begin(), bag.weights.end(), whole_weights_.data(),
                   [](double weight) { return static_cast<std::int32_t>(weight); });
  } else {
    std::copy(bag.weights.begin(), bag.weights.end(), reals_.data());
    std::size_t next = bag.weights.size();
    for (std::size_t output = 0; output < targets_->outputs.count(); ++output) {
      for (const RowId row : bag.rows) reals_[next++] = targets_->value(row, output);
    }
  }
  return {0, static_cast<int>(size_)};
}

void Sample::copy_rows(const Sample& source, Range range, Sample& target, int target_begin) {
  const auto [begin, count] = range;
  std::copy_n(&source.numbers_[begin], count, &target.numbers_[target_begin]);
  if (source.labels_are_implicit_) {
    std::copy_n(&source.whole_weights_[begin], count, &target.whole_weights_[target_begin]);
  }
  for (std::size_t array = 0; array < source.n_real_arrays_; ++array) {
    std::copy_n(&source.reals_[(array * source.size_) + begin], count,
                &target.reals_[(array * target.size_) + target_begin]);
  }
}

Range Sample::copy_from(const Sample& whole, Range range) {
  has_equal_weights_ = whole.has_equal_weights_;
  max_weight_ = whole.max_weight_;
  resize(range.count);
  copy_rows(whole, range, *this, 0);
  return {0, range.count};
}

void Sample::copy_back(Sample& whole, Range range) const {
  copy_rows(*this, {0, range.count}, whole, range.begin);
}

void Sample::prefetch(Range range) const {
  // The processor notices by itself that a longer range is being read.
  constexpr int kFirstRows = 256;
  const auto fetch = [count = std::min(range.count, kFirstRows)](const auto* items) {
    constexpr int kPerLine = kCacheLine / sizeof *items;
    for (int i = 0; i < count + kPerLine; i += kPerLine) prefetch_line(items + i);
  };
  const task::NodeRows rows = (*this)[range];
  fetch(rows.numbers);
  if (labels_are_implicit_) {
    fetch(rows.whole_weights);
  } else {
    fetch(rows.weights);
    fetch(rows.all_targets);
  }
}

int Sample::partition(Range range, split::Partition sides, Buffer<double>& scratch) {
  const auto [begin, count] = range;
  const auto [codes, cut] = sides;
  double* room = scratch.at_least(count + kPadding);
  // Equal weights need not move.
  if (labels_are_implicit_ && !has_equal_weights_) {
    kernels_->partition_ints(codes, count, cut, &whole_weights_[begin], room);
  }
  for (std::size_t array = has_equal_weights_ ? 1 : 0; array < n_real_arrays_; ++array) {
    kernels_->partition_reals(codes, count, cut, &reals_[(array * size_) + begin], room);
  }
  return kernels_->partition_ints(codes, count, cut, &numbers_[begin], room);
}

}  // namespace gapforest::train
