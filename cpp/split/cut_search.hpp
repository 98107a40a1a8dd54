// Where to cut one ordered column of one node.
#pragma once

#include <memory>

#include "split/column_reader.hpp"
#include "split/node_statistics.hpp"

namespace gapforest {

struct Cut {
  // Comparable only within a node.
  double gain = -kInfinity;
  // Rows with a greater code go right.
  Code code = 0;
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

  // The best cut of a column whose codes span `range`; among equals, the lowest. One that does not
  // gain more than `to_beat` need not be reported. `sign` is the column's monotonic constraint.
  virtual Cut best_cut(const NodeColumn& column, CodeRange range, int sign, double to_beat) = 0;

  // The cut at `code`, if the limits allow it.
  virtual Cut cut_at(const NodeColumn& column, Code code, int sign) = 0;

  // Looks where `cut` is in doubt. Only the winning column of a node is worth that.
  virtual Cut refine(const NodeColumn& /*column*/, Cut cut) { return cut; }
};

// Sums integers in vectors. It serves the common criteria, and only those for which `can_tally`.
bool can_tally(const Problem& problem);
std::unique_ptr<CutSearch> make_tally_search(const Problem& problem);

// Sorts the rows and scores every cut in double precision. It serves all criteria and constraints.
std::unique_ptr<CutSearch> make_sweep_search(const Problem& problem);

}  // namespace gapforest
