// Imputation: filling missing values from the training rows, weighted by proximity.
#pragma once

#include <vector>

#include "proximity/queries.hpp"

namespace gapforest::proximity {

// Rows x columns in C order, with NaN for missing values. A categorical column holds level numbers.
struct IncompleteTable {
  const double* cells = nullptr;
  std::size_t n_rows = 0;
  std::size_t n_columns = 0;

  [[nodiscard]] const double* row(std::size_t index) const { return cells + (index * n_columns); }
};

// A copy of `table`, which has a row for each query, in which each missing value is the
// proximity-weighted mean, or mode, of that column of `donors`. It stays missing if no donor with a
// value has any proximity. `donors` are the first training rows, and `n_levels` is 0 for a numeric
// column. With the OOB kind, large leaves make this quadratic, and it may throw TooLarge.
std::vector<double> impute(const Queries& queries, const IncompleteTable& table,
                           const IncompleteTable& donors, const std::vector<std::size_t>& n_levels,
                           const Execution& execution);

}  // namespace gapforest::proximity
