#pragma once

#include <cstddef>
#include <cstdint>

#include "base/types.hpp"

namespace gapforest::task {

// Kernels load and store whole vectors, so every array that they are given has room for this many
// more elements: the lanes of the widest vector.
constexpr int kPadding = 16;

// The distinct in-bag rows of one node. A row drawn twice appears once, with weight 2.
// A row's "index" is its place in these arrays, and its "number" is its row in the encoded table.
//
// If labels are implicit (see ResponseFormat), only `whole_weights` is valid. Otherwise only
// `weights` and `all_targets` are.
struct NodeRows {
  int count;
  // Whether the numbers ascend. They do until the node has been partitioned.
  bool is_ascending;
  // Both describe the tree's whole bag.
  bool has_equal_weights;
  double max_weight;
  // The padding holds valid numbers too, so a loop may follow them past `count`.
  const RowId* numbers;
  std::int32_t* whole_weights;
  const double* weights;
  // One array for each output, `target_stride` apart. A class is its index within its output.
  const double* all_targets;
  std::size_t target_stride;

  [[nodiscard]] const double* targets(std::size_t output) const {
    return all_targets + (output * target_stride);
  }
};

}  // namespace gapforest::task
