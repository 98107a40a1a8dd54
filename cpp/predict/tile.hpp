// A tile is a few consecutive rows of X, checked, and laid out so that each row is an array.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <variant>

#include "base/buffer.hpp"
#include "base/matrix.hpp"

namespace gapforest::predict {

template <class T>
struct TileCells {
  const T* data;
  std::ptrdiff_t row_stride;

  // A function from feature to value.
  [[nodiscard]] auto row(std::size_t index) const {
    const T* cells = data + (static_cast<std::ptrdiff_t>(index) * row_stride);
    return [cells](FeatureId feature) { return static_cast<double>(cells[feature]); };
  }
};

struct Tile {
  std::variant<TileCells<std::uint8_t>, TileCells<float>, TileCells<double>> cells;
  std::size_t n_rows;
  bool has_missing;
};

// The size of one row in a tile of this matrix.
std::size_t tile_row_bytes(const Matrix& matrix);

// One thread's source of tiles. Rows that are already arrays are not copied.
class TileReader {
 public:
  TileReader(const Matrix& matrix, std::size_t max_rows) : matrix_(&matrix), max_rows_(max_rows) {}

  // Rows begin .. end - 1, valid until the next call. Throws if one holds an infinity.
  Tile read(std::size_t begin, std::size_t end);

 private:
  struct Free {
    void operator()(double* memory) const { std::free(memory); }
  };

  template <class T>
  Tile read_from(const DenseMatrix<T>& matrix, std::size_t begin, std::size_t end);
  Tile read_from(const SparseMatrix& matrix, std::size_t begin, std::size_t end);

  const Matrix* matrix_;
  std::size_t max_rows_;
  Buffer<std::byte> copy_;
  // Zero, but for the stored cells of the sparse rows scattered_begin_ .. scattered_end_ - 1.
  std::unique_ptr<double, Free> scattered_;
  std::size_t scattered_begin_ = 0;
  std::size_t scattered_end_ = 0;
};

}  // namespace gapforest::predict
