// The interface of the two searches, screen/ and exact/. A search knows nothing of what a column
// stands for. It finds the best cut: a code, such that the rows with greater codes go right.
#pragma once

#include "split/batch.hpp"
#include "split/problem.hpp"

namespace gapforest::split {

class QuantizedTargets;

struct Cut {
  // Proportional to the decrease in impurity. Gains are comparable only within a node.
  double gain = -kInfinity;
  Code code = 0;
  // Which column of the batch it cuts.
  int column = 0;
  // The codes around the cut that the search skipped, and that `refine` is to look at. May be
  // empty.
  CodeInterval unsearched{0, 0};

  [[nodiscard]] bool exists() const { return gain > -kInfinity; }
};

// What both children of a node must satisfy, besides min_samples_leaf.
struct ChildLimits {
  double min_weight = 0;
  // Under monotonic constraints, the bounds of their predictions.
  double lowest = -kInfinity;
  double highest = kInfinity;
};

// A search is given one or more columns of a batch, none of them constant. Ties go to the first
// column, and then to the lowest cut, so how columns are batched never changes a tree.
class CutSearch {
 public:
  CutSearch() = default;
  CutSearch(const CutSearch&) = delete;
  CutSearch& operator=(const CutSearch&) = delete;
  virtual ~CutSearch() = default;

  [[nodiscard]] virtual bool takes_sparse_columns() const = 0;

  // `node` must stay as it is until the next call.
  virtual void start_node(const Responses& node, const ChildLimits& limits) = 0;

  // Neither returns a cut that the limits forbid. The second tries only `batch.cuts`.
  virtual Cut best_cut(const Batch& batch, ColumnSet columns) = 0;
  virtual Cut best_given_cut(const Batch& batch, ColumnSet columns) = 0;

  // The rest is for a search that does not try every cut.

  // The node in fixed point, if that is what the search scores cuts with.
  [[nodiscard]] virtual const QuantizedTargets* quantized() const { return nullptr; }

  // The columns that would have to be searched again, should this node need a second look.
  [[nodiscard]] virtual ColumnSet partly_searched(const Batch& /*batch*/) const { return 0; }

  // Whether the node needs a second look, given the `best` cut of all its columns. If so,
  // `best_cut` tries a different set of cuts for the rest of the node.
  virtual bool start_second_look(const Cut& /*best*/) { return false; }

  // Searches `cut.unsearched`. Only the winning column of a node is worth that.
  virtual Cut refine(const NodeColumn& /*column*/, Cut cut) { return cut; }
};

}  // namespace gapforest::split
