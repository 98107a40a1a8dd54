// The bag of one tree: the number, weight and targets of each of its rows. Every split partitions
// these arrays in place, so that each node is one range of them.
//
// A sample is for one thread at a time, even if threads keep to different nodes: kernels read, and
// briefly overwrite, up to kPadding elements past the end of a node.
#pragma once

#include "base/buffer.hpp"
#include "model/sampling.hpp"
#include "split/rule.hpp"
#include "task/setup.hpp"
#include "train/kernels.hpp"

namespace gapforest::train {

// A node's part of a sample.
struct Range {
  int begin;
  int count;
};

class Sample {
 public:
  explicit Sample(const task::TableTargets& targets);

  // Returns the range of the root.
  Range fill(const model::Bag& bag);

  // Becomes a copy of one node of `whole`, and returns the node's range here. Threads may copy
  // disjoint nodes out, and back, at once.
  Range copy_from(const Sample& whole, Range range);
  void copy_back(Sample& whole, Range range) const;

  [[nodiscard]] task::NodeRows operator[](Range range) const {
    // If the weights are all the same, the first ones serve every node, and stay in the cache.
    const int first = has_equal_weights_ ? 0 : range.begin;
    return {
        range.count,
        true,
        has_equal_weights_,
        max_weight_,
        numbers_.data() + range.begin,
        whole_weights_.data() + (labels_are_implicit_ ? first : 0),
        reals_.data() + (labels_are_implicit_ ? 0 : first),
        reals_.data() + (labels_are_implicit_ ? 0 : size_ + range.begin),
        size_,
    };
  }

  // Starts to load the first rows of a node that will be measured soon.
  void prefetch(Range range) const;

  // Moves the rows that go right to the end of `range`, keeping the order on both sides. Returns
  // the number that go left.
  int partition(Range range, split::Partition sides, Buffer<double>& scratch);

 private:
  void resize(std::size_t size);
  static void copy_rows(const Sample& source, Range range, Sample& target, int target_begin);

  const Targets* targets_;
  const Kernels* kernels_;
  bool labels_are_implicit_;
  bool has_equal_weights_ = false;
  double max_weight_ = 0;
  std::size_t size_ = 0;
  Buffer<RowId> numbers_;
  // Used if labels are implicit.
  Buffer<std::int32_t> whole_weights_;
  // Used otherwise: the weights and then the targets of each output, as arrays of `size_`.
  Buffer<double> reals_;
  std::size_t n_real_arrays_;
};

}  // namespace gapforest::train
