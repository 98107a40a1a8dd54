// Consecutive rows of X in row-major order, whatever the layout of X, and checked for infinity.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <variant>

#include "base/buffer.hpp"
#include "base/matrix.hpp"

namespace gapforest::predict {

template <class T>
struct RowMajorCells {
  const T* data;
  std::ptrdiff_t row_stride;

  // A function from a feature to its value in that row.
  [[nodiscard]] auto row(std::size_t index) const {
    const T* cells = data + (static_cast<std::ptrdiff_t>(index) * row_stride);
    return [cells](FeatureId feature) { return static_cast<double>(cells[feature]); };
  }
};

struct RowBlock {
  std::variant<RowMajorCells<std::uint8_t>, RowMajorCells<float>, RowMajorCells<double>> cells;
  std::size_t n_rows;
  bool has_missing;
};

// The size of one row of this matrix in a RowBlock.
std::size_t block_row_bytes(const Matrix& matrix);

// One thread's source of blocks. It copies rows only if X is not C-contiguous.
class RowBlockReader {
 public:
  RowBlockReader(const Matrix& matrix, std::size_t max_rows)
      : matrix_(&matrix), max_rows_(max_rows) {}

  // Rows begin .. end - 1, valid until the next call. Throws if one holds an infinity.
  RowBlock read(std::size_t begin, std::size_t end);

 private:
  struct Free {
    void operator()(double* memory) const { std::free(memory); }
  };

  template <class T>
  RowBlock read_from(const DenseMatrix<T>& matrix, std::size_t begin, std::size_t end);
  RowBlock read_from(const SparseMatrix& matrix, std::size_t begin, std::size_t end);

  const Matrix* matrix_;
  std::size_t max_rows_;
  Buffer<std::byte> copy_;
  // Sparse rows, written out in full: all zero, but for the stored cells of the rows
  // scattered_begin_ .. scattered_end_ - 1. Only those cells are cleared for the next block.
  std::unique_ptr<double, Free> scattered_;
  std::size_t scattered_begin_ = 0;
  std::size_t scattered_end_ = 0;
};

}  // namespace gapforest::predict
