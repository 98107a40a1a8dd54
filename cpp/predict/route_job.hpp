// What `route` hands to a router. A "walk" is one row's way through one tree.
#pragma once

#include <algorithm>
#include <numeric>

#include "predict/route.hpp"

namespace gapforest::predict {

// The arguments of `route`, checked: X has rows, and there is enough work for all the threads.
struct RouteJob {
  const model::Forest* forest;
  const Matrix* features;
  Execution execution;
  const LeafSink* sink;
  const model::RowLeaves* known;

  [[nodiscard]] std::size_t n_rows() const { return shape_of(*features).n_rows; }
  [[nodiscard]] std::size_t rows_per_thread() const {
    return divide_up(n_rows(), execution.threads);
  }

  // Divides the rows into equal blocks of at most `max_rows`, the same number for each thread.
  [[nodiscard]] Blocks blocks(std::size_t max_rows) const {
    const std::size_t n_rounds = divide_up(rows_per_thread(), max_rows);
    return {n_rows(), divide_up(rows_per_thread(), n_rounds)};
  }

  // Considers `count` walks, numbered from `first`. Writes to `walks` those whose leaf is not
  // known, and returns how many. Their cells in `known` begin at (tree, row) and lie `stride`
  // apart.
  template <class Index>
  std::size_t list_unknown(std::size_t count, std::size_t tree, std::size_t row, std::size_t stride,
                           Index* walks, Index first = 0) const {
    if (known == nullptr) {
      std::iota(walks, walks + count, first);
      return count;
    }
    const model::RowLeaves::Cell* cells = known->of_tree(tree) + row;
    std::size_t n_chosen = 0;
    for (std::size_t i = 0; i < count; ++i) {
      walks[n_chosen] = static_cast<Index>(first + i);
      n_chosen += static_cast<std::size_t>(cells[i * stride] == model::RowLeaves::kUnrouted);
    }
    return n_chosen;
  }
};

}  // namespace gapforest::predict
