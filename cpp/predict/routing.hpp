// The three ways to do the work of route.hpp. They find the same leaves.
#pragma once

#include <algorithm>
#include <numeric>

#include "predict/route.hpp"

namespace gapforest::predict {

// The checked arguments of `route`. X has rows, and all the threads are worth starting.
struct Routing {
  const model::Forest* forest;
  const Matrix* features;
  Execution execution;
  const Receiver* receive;
  const model::RowLeaves* known;

  [[nodiscard]] std::size_t n_rows() const { return shape_of(*features).n_rows; }
  [[nodiscard]] std::size_t rows_per_thread() const {
    return divide_up(n_rows(), execution.threads);
  }

  // Equal blocks of at most `max_rows`, and as many for each thread.
  [[nodiscard]] Blocks blocks(std::size_t max_rows) const {
    const std::size_t n_rounds = divide_up(rows_per_thread(), max_rows);
    return {n_rows(), divide_up(rows_per_thread(), n_rounds)};
  }

  // Lists the walks, out of `count`, whose leaf is not known, and returns their number. The cell of
  // the first is (tree, row), and the others follow at intervals of `stride`.
  template <class Index>
  std::size_t choose_walks(std::size_t count, std::size_t tree, std::size_t row, std::size_t stride,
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

// For many dense rows: packs the trees for tiles of keys.
bool suits_packing(const Routing& routing);
void route_packed(const Routing& routing);

// For many sparse rows: a split looks only at the stored cells of its column.
bool suits_columns(const Routing& routing);
void route_by_columns(const Routing& routing);

// For anything: walks the trees as they are, with no preparation.
void route_walking(const Routing& routing);

}  // namespace gapforest::predict
