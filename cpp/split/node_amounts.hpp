// A node's weights and targets as integers. Sums of those do not depend on their order, so vectors
// of any width give the same bits.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "split/cut_search.hpp"
#include "split/screen_kernels.hpp"

namespace gapforest::split {

// Room for some of a node's cells.
class CellStore {
 public:
  // With room for `count` cells, and as many codes.
  Cells& reset(const Screen& node, int count);
  [[nodiscard]] Code* codes() const { return memory_.data(); }

 private:
  Cells cells_{};
  Buffer<std::int32_t> memory_;
};

class NodeAmounts {
 public:
  explicit NodeAmounts(const Problem& problem);

  void start_node(const NodeStatistics& node, const ChildLimits& limits);

  [[nodiscard]] const Screen& screen() const { return screen_; }

  // The gain of a cut that would leave no impurity.
  [[nodiscard]] double whole_gain(const NodeStatistics& node) const;

  [[nodiscard]] const Cells& cells() const { return cells_; }
  // The cells that `column` has codes for. The result lasts until the next call.
  const Cells& cells_of(const NodeColumn& column) {
    return column.places == nullptr ? cells_ : listed_cells(column);
  }

 private:
  void add_classes(const NodeStatistics& node);
  void add_targets(const NodeStatistics& node);
  const Cells& listed_cells(const NodeColumn& column);

  const Problem* problem_;
  const ScreenKernels* kernels_;
  Screen screen_{};
  Cells cells_{};
  double weight_scale_ = 1;
  double target_scale_ = 1;
  Buffer<Amount> amounts_;
  Buffer<Amount> sums_;
  // By plane.
  std::vector<Amount> totals_;
  std::vector<float> rates_;
  std::vector<Amount> zeros_;
  CellStore listed_;
};

}  // namespace gapforest::split
