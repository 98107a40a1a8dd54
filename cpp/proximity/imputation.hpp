// Filling gaps from the values of close rows.
#pragma once

#include <vector>

#include "proximity/queries.hpp"

namespace gapforest::proximity {

// Rows x columns in C order, with NaN for gaps. A categorical column holds level numbers.
struct GappyTable {
  const double* cells = nullptr;
  std::size_t n_rows = 0;
  std::size_t n_columns = 0;

  [[nodiscard]] const double* row(std::size_t index) const { return cells + (index * n_columns); }
};

// A copy of `table`, which has a row for each query, with each gap replaced by the
// proximity-weighted mean or mode of that column of `donors`; the gap stays if no neighbour has a
// value there. `donors` are the first training rows. `n_levels` is 0 for a numeric column. With the
// OOB kind, large leaves make this quadratic, and it may throw TooLarge.
std::vector<double> fill_gaps(const Queries& queries, const GappyTable& table,
                              const GappyTable& donors, const std::vector<std::size_t>& n_levels,
                              const Execution& execution);

}  // namespace gapforest::proximity
