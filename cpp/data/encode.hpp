// Turns the user's matrix into a Table of codes, once a fit.
#pragma once

#include <vector>

#include "base/parallel.hpp"
#include "data/table.hpp"

namespace gapforest::data {

// What a splitter needs of the codes.
enum class Need : std::uint8_t {
  // Ranks, merged so as to fit two bytes: half the memory, and half the cache misses.
  short_ranks,
  // A code for each distinct value.
  ranks,
  // The same, and the value of each code, for oblique splits.
  ranks_and_values,
  // Any coding whose codes can be turned back into values, for random thresholds.
  values,
};

// Only `rows` of `matrix` are ever read. `categorical` is empty, or has one entry a column.
Table encode(const Matrix& matrix, Span<const RowId> rows, Need need, Access access,
             const std::vector<bool>& categorical, const Execution& execution);

}  // namespace gapforest::data
