// A block of rows of a CSR matrix, transposed to CSC.
#pragma once

#include <cstdint>
#include <vector>

#include "base/matrix.hpp"
#include "base/search.hpp"

namespace gapforest::predict {

class ColumnBlock {
 public:
  // A row, counted from the block's first, or an entry of one column.
  using Index = std::uint16_t;

  // The stored cells of one column, by rising row.
  struct Column {
    const Index* rows;
    const double* values;
    std::size_t size;

    // The entry of `row` if it has one, and otherwise some other entry. The column must not be
    // empty.
    [[nodiscard]] std::uint32_t find(std::uint32_t row) const {
      return narrow_search<1>(size, [&](std::size_t i) { return rows[i] <= row; }).first;
    }
  };

  // Takes rows begin .. end - 1, whose number must fit an Index. Throws if a value is infinite.
  void read(const SparseMatrix& matrix, std::size_t begin, std::size_t end);

  [[nodiscard]] Column operator[](std::size_t column) const {
    const std::size_t first = offsets_[column];
    return {rows_.data() + first, values_.data() + first, offsets_[column + 1] - first};
  }

 private:
  std::vector<std::uint32_t> offsets_;
  std::vector<Index> rows_;
  std::vector<double> values_;
};

}  // namespace gapforest::predict
