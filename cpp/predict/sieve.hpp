// Routes many rows through a small tree by putting every row to every split. That is more
// comparisons than walks would make, but vectors make them, on whole columns.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "model/tree.hpp"
#include "predict/tile.hpp"

namespace gapforest {

class Sieve {
 public:
  // Whether sifting `n_rows` through `tree` beats taking `n_walks` of them one by one.
  static bool suits(const Tree& tree, std::size_t n_rows, std::size_t n_walks);

  // Copies the tile, column after column.
  void fill(const Tile& tile, std::size_t n_columns);

  // Sets the leaf of each row of that tile.
  void sift(const Tree& tree, NodeId* leaves);

 private:
  std::size_t n_rows_ = 0;
  // The rows that one vector serves.
  std::size_t group_ = 0;
  std::variant<std::vector<float>, std::vector<double>> columns_;
  // By row, the node that it has reached.
  std::vector<std::uint8_t> places_;
};

}  // namespace gapforest
