// A node's weights and responses in 32-bit fixed point, as the screen's kernels take them. Each
// node chooses its own scales: the greatest powers of two with which no sum can overflow. Whole
// weights are used as they are. Rounding bears only on which cut is chosen, never on what a leaf
// predicts.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "split/cut_search.hpp"
#include "split/screen/kernels.hpp"

namespace gapforest::split {

// Memory for the terms of some of a node's rows.
class TermBuffer {
 public:
  // Makes room for `count` rows, and for as many codes.
  RowTerms& reset(const QuantizedNode& node, int count);
  [[nodiscard]] Code* codes() const { return memory_.data(); }

 private:
  RowTerms rows_{};
  Buffer<std::int32_t> memory_;
};

class QuantizedTargets {
 public:
  explicit QuantizedTargets(const Problem& problem);

  void start_node(const Responses& responses, const ChildLimits& limits);

  [[nodiscard]] const QuantizedNode& node() const { return node_; }

  // The gain, in the kernels' units, of a cut that would leave no impurity.
  [[nodiscard]] double perfect_gain(const Responses& responses) const;

  [[nodiscard]] const RowTerms& all_rows() const { return rows_; }
  // The rows that `column` has codes for. The result lasts until the next call. The rows that a
  // sparse column leaves out go left at every cut, so they add to no sum.
  const RowTerms& rows_of(const NodeColumn& column) {
    return column.is_sparse() ? gather(column) : rows_;
  }

 private:
  void add_classes(const Responses& responses);
  void add_numbers(const Responses& responses);
  const RowTerms& gather(const NodeColumn& column);

  const task::ResponseFormat* format_;
  const ScreenKernels* kernels_;
  bool has_labels_;
  QuantizedNode node_{};
  RowTerms rows_{};
  double weight_scale_ = 1;
  double response_scale_ = 1;
  Buffer<FixedPoint> terms_;
  Buffer<FixedPoint> sums_;
  // By channel.
  std::vector<FixedPoint> totals_;
  std::vector<float> means_;
  std::vector<FixedPoint> zeros_;
  TermBuffer gathered_;
};

}  // namespace gapforest::split
