// Figures that are computed from one row of proximities at a time. A query for which no tree takes
// part gets NaN.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/proximity_row.hpp"

namespace gapforest {

// By query, which must be a training row: its sum of squared proximities to the other rows of its
// class. `classes` is by training row.
std::vector<double> squared_proximity_to_class(const Queries& queries,
                                               Span<const std::int32_t> classes,
                                               const Execution& execution);

// Queries x levels x outputs: the smallest target whose cumulative RF-GAP weight reaches the level.
// Levels rise, from 0 to 1. Targets without weight are never chosen.
std::vector<double> weighted_quantiles(const Queries& queries, const Targets& targets,
                                       Span<const double> levels, const Execution& execution);

// Rows x columns in C order, with NaN for gaps. A categorical column holds level numbers.
struct GappyTable {
  const double* cells = nullptr;
  std::size_t n_rows = 0;
  std::size_t n_columns = 0;

  [[nodiscard]] const double* row(std::size_t index) const { return cells + (index * n_columns); }
};

// A copy of `table`, which has a row for each query, with each gap replaced by the
// proximity-weighted mean or mode of that column of `donors`; the gap stays if no neighbour has a
// value there. `donors` are the first training rows. `n_levels` is 0 for a numeric column.
std::vector<double> fill_gaps(const Queries& queries, const GappyTable& table,
                              const GappyTable& donors, const std::vector<std::size_t>& n_levels,
                              const Execution& execution);

}  // namespace gapforest
