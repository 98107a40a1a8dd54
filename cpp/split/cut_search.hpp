// Where to cut the ordered columns of one node.
#pragma once

#include <memory>

#include "split/batch.hpp"
#include "split/node_statistics.hpp"

namespace gapforest::split {

struct Cut {
  // In proportion to the fall in impurity, and comparable only within a node.
  double gain = -kInfinity;
  // Rows with a greater code go right.
  Code code = 0;
  // Its place in the batch.
  int column = 0;
  // Where a better cut of the column may have been passed over; empty if there is no such place.
  Window doubt{0, 0};

  [[nodiscard]] bool exists() const { return gain > -kInfinity; }
};

// What both children of a node must satisfy, besides min_samples_leaf.
struct ChildLimits {
  double min_weight = 0;
  // Under monotonic constraints, the bounds of their predictions.
  double lowest = -kInfinity;
  double highest = kInfinity;
};

// A search is given one or more columns of a batch, none of them constant. Among equal cuts it
// takes the first column's, and then the lowest, so that batches never change a tree.
class CutSearch {
 public:
  CutSearch() = default;
  CutSearch(const CutSearch&) = delete;
  CutSearch& operator=(const CutSearch&) = delete;
  virtual ~CutSearch() = default;

  // Whether columns may be given as lists.
  [[nodiscard]] virtual bool takes_lists() const = 0;

  // `node` must stay as it is until the next call.
  virtual void start_node(const NodeStatistics& node, const ChildLimits& limits) = 0;

  virtual Cut best_cut(const Batch& batch, ColumnSet columns) = 0;

  // The best of the cuts that the batch names, among those that the limits allow.
  virtual Cut best_given_cut(const Batch& batch, ColumnSet columns) = 0;

  // False if `looks_again` will be, whatever is found in this node.
  [[nodiscard]] virtual bool may_look_again() const { return false; }

  // For a search that does not try every cut: whether, with `best` found, all the node's columns
  // deserve a second look. If so, `best_cut` tries other cuts for the rest of the node.
  virtual bool looks_again(const Cut& /*best*/) { return false; }

  // Looks where `cut` is in doubt. Only the winning column of a node is worth that.
  virtual Cut refine(const NodeColumn& /*column*/, Cut cut) { return cut; }
};

// Sums integers in vectors. It serves the common criteria: wherever `screens` holds.
bool screens(const Problem& problem);
std::unique_ptr<CutSearch> make_screen_search(const Problem& problem);

// Sorts the rows and scores every cut in double precision. It serves all criteria and constraints.
std::unique_ptr<CutSearch> make_sweep_search(const Problem& problem);

}  // namespace gapforest::split
