#pragma once

#include "base/buffer.hpp"
#include "model/sampling.hpp"
#include "split/problem.hpp"

namespace gapforest::split {

// A node's part of a sample.
struct Range {
  int begin;
  int count;
};

// The distinct rows of one node, rising, with their weights and targets.
struct NodeRows {
  int count;
  bool has_equal_weights;
  // Followed by kPadding more rows of the table.
  const RowId* rows;
  // The first in a lean problem, and the others in any other.
  std::int32_t* whole_weights;
  const double* weights;
  const double* all_targets;
  std::size_t target_stride;
  // In the whole bag.
  double greatest_weight;

  [[nodiscard]] const double* targets(std::size_t output) const {
    return all_targets + (output * target_stride);
  }
};

// The bag of one tree, arranged so that every node's rows lie side by side.
class Sample {
 public:
  explicit Sample(const Problem& problem) : problem_(&problem) {}

  // Returns the range of the root.
  Range fill(const model::Bag& bag);

  [[nodiscard]] NodeRows operator[](Range range) const {
    // If the weights are all the same, the first ones serve, which stay in the cache.
    const int first = has_equal_weights_ ? 0 : range.begin;
    const bool is_lean = problem_->is_lean();
    return {
        range.count,
        has_equal_weights_,
        rows_.data() + range.begin,
        whole_weights_.data() + (is_lean ? first : 0),
        reals_.data() + (is_lean ? 0 : first),
        reals_.data() + (is_lean ? 0 : size_ + range.begin),
        size_,
        greatest_weight_,
    };
  }

  // Moves the rows whose code is above `cut` to the end of `range`, keeping the order on both
  // sides. Returns the number of the others. Threads may partition different nodes at once.
  int partition(Range range, const Code* codes, Code cut, Buffer<double>& spare);

 private:
  const Problem* problem_;
  std::size_t size_ = 0;
  double greatest_weight_ = 0;
  // Then no partition changes them.
  bool has_equal_weights_ = false;
  Buffer<RowId> rows_;
  Buffer<std::int32_t> whole_weights_;
  // The weights, then the targets of each output.
  Buffer<double> reals_;
};

}  // namespace gapforest::split
