// Partial dependence (Friedman 2001): what the forest predicts for each row once one or two
// features are set to each point of a grid, and the mean of that over the rows.
//
//   axis   the values that one feature takes
//   point  one of those values
//   cell   a point of each axis; cells are numbered with the last axis running fastest
#pragma once

#include <cstddef>
#include <vector>

#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"

namespace gapforest::explain {

struct Axis {
  // The feature's own column, and those derived from it (model/derived.hpp).
  std::vector<FeatureId> columns;
  // Columns x points.
  std::vector<double> values;

  [[nodiscard]] std::size_t n_points() const { return values.size() / columns.size(); }
};

// Throws unless these are one or two axes, with points, and with distinct columns of the forest.
std::size_t count_cells(const model::Forest& forest, const std::vector<Axis>& axes);

// Slots x cells.
std::vector<double> average_dependence(const model::Forest& forest, const Matrix& features,
                                       const std::vector<Axis>& axes, bool hard_voting,
                                       const Execution& execution);

// Fills `values`, slots x rows x cells, with exactly what `predict` gives for the changed rows.
void individual_dependence(const model::Forest& forest, const Matrix& features,
                           const std::vector<Axis>& axes, bool hard_voting,
                           const Execution& execution, double* values);

}  // namespace gapforest::explain
