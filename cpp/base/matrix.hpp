// Views of the user's feature matrix, as it lies in memory.
#pragma once

#include <cstdint>
#include <type_traits>
#include <variant>

#include "base/search.hpp"
#include "base/types.hpp"

namespace gapforest::base {

struct Shape {
  std::size_t n_rows = 0;
  std::size_t n_columns = 0;
};

// Strides count elements, and may be zero or negative.
template <class T>
struct DenseMatrix : Shape {
  const T* data = nullptr;
  std::ptrdiff_t row_stride = 0;
  std::ptrdiff_t column_stride = 0;

  [[nodiscard, gnu::always_inline]] T at(std::size_t row, std::size_t column) const {
    return data[(static_cast<std::ptrdiff_t>(row) * row_stride) +
                (static_cast<std::ptrdiff_t>(column) * column_stride)];
  }

  // Calls visit(row, column, value) for rows begin .. end - 1, in the order that suits the cache.
  template <class Visit>
  [[gnu::always_inline]] void for_each_cell(std::size_t begin, std::size_t end, Visit visit) const {
    if (column_stride == 1) {
      for (std::size_t row = begin; row < end; ++row) {
        const T* cells = data + (static_cast<std::ptrdiff_t>(row) * row_stride);
        for (std::size_t column = 0; column < n_columns; ++column) {
          visit(row, column, cells[column]);
        }
      }
      return;
    }
    for (std::size_t column = 0; column < n_columns; ++column) {
      for (std::size_t row = begin; row < end; ++row) visit(row, column, at(row, column));
    }
  }
};

// Canonical CSR: row r holds entries offsets[r] .. offsets[r + 1] - 1, whose columns rise strictly.
// All other cells are zero.
struct SparseMatrix : Shape {
  const std::int64_t* offsets = nullptr;
  const FeatureId* columns = nullptr;
  const double* values = nullptr;

  [[nodiscard]] double at(std::size_t row, std::size_t column) const {
    const auto wanted = static_cast<FeatureId>(column);
    const std::int64_t first = offsets[row];
    const std::int64_t count = offsets[row + 1] - first;
    const std::int64_t found =
        partition_point(count, [&](std::int64_t i) { return columns[first + i] < wanted; });
    return found < count && columns[first + found] == wanted ? values[first + found] : 0;
  }

  // As for a dense matrix, but only the stored cells.
  template <class Visit>
  [[gnu::always_inline]] void for_each_cell(std::size_t begin, std::size_t end, Visit visit) const {
    for (std::size_t row = begin; row < end; ++row) {
      for (std::int64_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
        visit(row, static_cast<std::size_t>(columns[entry]), values[entry]);
      }
    }
  }
};

using Matrix =
    std::variant<DenseMatrix<std::uint8_t>, DenseMatrix<float>, DenseMatrix<double>, SparseMatrix>;

inline Shape shape_of(const Matrix& matrix) {
  return std::visit([](const Shape& shape) { return shape; }, matrix);
}

// Calls use(view) if the matrix is dense.
template <class Use>
void visit_dense(const Matrix& matrix, Use use) {
  std::visit(
      [&](const auto& view) {
        if constexpr (!std::is_same_v<decltype(view), const SparseMatrix&>) use(view);
      },
      matrix);
}

constexpr const char* kInfiniteFeature =
    "Input X contains infinity. Replace it with a finite value, or with NaN if it is missing.";

}  // namespace gapforest::base
