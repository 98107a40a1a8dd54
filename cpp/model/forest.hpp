#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/targets.hpp"
#include "model/tree.hpp"

namespace gapforest::model {

// Trees are immutable and shared, so forests are cheap to join and cut, and safe to read from any
// number of threads.
struct Forest {
  std::size_t n_features = 0;
  Outputs outputs;
  std::vector<std::shared_ptr<const Tree>> trees;

  [[nodiscard]] std::size_t size() const { return trees.size(); }
  const Tree& operator[](std::size_t index) const { return *trees[index]; }
};

// Trees x training rows: the leaf that each row reaches, and whether the tree was trained on it.
// Together with the redrawn bags, these are the leaf samples.
struct RowLeaves {
  using Cell = std::uint32_t;
  // An out-of-bag row whose leaf has not been found yet.
  static constexpr Cell kUnrouted = ~Cell{0};

  static Cell pack(NodeId leaf, bool in_bag) { return (leaf << 1U) | static_cast<Cell>(in_bag); }
  static NodeId leaf(Cell cell) { return cell >> 1U; }
  static bool in_bag(Cell cell) { return (cell & 1U) != 0; }

  Cell* cells = nullptr;
  std::size_t n_trees = 0;
  std::size_t n_rows = 0;

  [[nodiscard]] Cell* of_tree(std::size_t tree) const { return cells + (tree * n_rows); }
};

// Throws unless every cell names a leaf of its tree.
void validate(const RowLeaves& leaves, const Forest& forest);

// The trees of `first`, then those of `second`.
Forest join(const Forest& first, const Forest& second);

}  // namespace gapforest::model
