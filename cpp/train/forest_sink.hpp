#pragma once

#include <cstddef>
#include <utility>

#include "data/table.hpp"
#include "model/forest.hpp"
#include "train/tree_builder.hpp"

namespace gapforest::train {

// Collects finished trees into a forest, and records the leaf of each of their in-bag rows.
class ForestSink {
 public:
  // `forest` has an empty place for each tree. `leaves` is trees x rows, or empty.
  ForestSink(model::Forest forest, const model::RowLeaves& leaves, std::size_t n_threads)
      : forest_(std::move(forest)), leaves_(leaves), n_threads_(n_threads) {}

  // `growing` was grown on `table`, and must be started anew afterwards. Threads may add different
  // trees at once.
  void add(std::size_t index, GrowingTree& growing, const data::Table& table);

  [[nodiscard]] model::Forest take_forest() { return std::move(forest_); }

 private:
  void record_leaves(std::size_t index, const GrowingTree& growing, const data::Table& table) const;

  model::Forest forest_;
  model::RowLeaves leaves_;
  std::size_t n_threads_;
};

}  // namespace gapforest::train
