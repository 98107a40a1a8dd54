// A node's weights and targets as integers. Sums of those do not depend on their order, so vectors
// of any width give the same bits.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "split/cut_search.hpp"

namespace gapforest {

// Room for some of a node's cells.
class CellStore {
 public:
  // Empty, with the groups and layers of `like` and room for `capacity` cells.
  Cells& reset(const Cells& like, int capacity);

  // Sets group_ends from the groups of the cells.
  static void find_group_ends(const Cells& cells);

 private:
  Cells cells_{};
  Buffer<std::int32_t> memory_;
};

class Tally {
 public:
  explicit Tally(const Problem& problem);

  void start_node(const NodeStatistics& node, const ChildLimits& limits);

  [[nodiscard]] const NodeTotals& totals() const { return node_; }
  [[nodiscard]] int n_planes() const { return cells_.n_groups + cells_.n_layers - 1; }

  // The cells that `column` has codes for. The result lasts until the next call.
  const Cells& cells_of(const NodeColumn& column) {
    if (column.places != nullptr) return listed_cells(column);
    cells_.codes = column.codes;
    return cells_;
  }

 private:
  void add_classes(const NodeStatistics& node);
  void add_targets(const NodeStatistics& node);
  const Cells& listed_cells(const NodeColumn& column);

  const Problem* problem_;
  Cells cells_{};
  NodeTotals node_{};
  Buffer<Amount> amounts_;
  std::vector<Amount> totals_;
  std::vector<float> rates_;
  // The groups of a regression node: all rows are in the first.
  std::vector<std::int32_t> zeros_;
  std::int32_t only_group_end_ = 0;
  CellStore listed_;
};

}  // namespace gapforest
