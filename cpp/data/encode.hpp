#pragma once

#include <vector>

#include "base/parallel.hpp"
#include "data/table.hpp"

namespace gapforest::data {

// What a splitter needs of the codes.
enum class Need : std::uint8_t {
  // Ranks, merged so as to fit two bytes: half the memory, and half the cache misses.
  short_ranks,
  ranks,
  ranks_and_values,
  // Any coding from which values can be had.
  values,
};

// For a loop inside a task, which is to stop when the task's own loop is cancelled.
inline Execution within_task(Tasks& tasks, std::size_t threads) {
  return {threads, [&tasks] { tasks.checkpoint(kMaxRows); }, nullptr};
}

// Only `rows` of `matrix` are ever read. `categorical` is empty, or has one entry a column.
// `is_skimmed` is as in Table.
Table encode(const Matrix& matrix, Span<const RowId> rows, Need need, bool is_skimmed,
             const std::vector<bool>& categorical, const Execution& execution);

}  // namespace gapforest::data
