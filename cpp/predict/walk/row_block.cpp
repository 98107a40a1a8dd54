#include "predict/walk/row_block.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <new>
#include <type_traits>

namespace gapforest::predict {
namespace {

// NaN and infinity have an exponent of all ones, so adding 1 to it carries into the sign bit. Every
// instruction set can vectorise this integer test.
template <class T>
bool all_finite(Span<const T> values) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr Bits kSign = Bits{1} << ((8 * sizeof(T)) - 1);
  constexpr Bits kExponentUnit = Bits{1} << unsigned{std::numeric_limits<T>::digits - 1};
  Bits carries = 0;
  for (const T& value : values) {
    Bits bits = 0;
    std::memcpy(&bits, &value, sizeof(T));
    carries |= (bits & (kSign - kExponentUnit)) + kExponentUnit;
  }
  return (carries & kSign) == 0;
}

// Returns whether any value is NaN. Throws if one is infinite.
template <class T>
bool check_values(Span<const T> values) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!all_finite(values)) {
      require(std::none_of(values.begin(), values.end(), [](T value) { return std::isinf(value); }),
              kInfiniteFeature);
      return true;
    }
  }
  return false;
}

template <class T>
std::size_t cell_bytes(const DenseMatrix<T>& /*matrix*/) {
  return sizeof(T);
}

std::size_t cell_bytes(const SparseMatrix& /*matrix*/) { return sizeof(double); }

}  // namespace

std::size_t block_row_bytes(const Matrix& matrix) {
  return std::visit([](const auto& view) { return view.n_columns * cell_bytes(view); }, matrix);
}

template <class T>
RowBlock RowBlockReader::read_from(const DenseMatrix<T>& matrix, std::size_t begin,
                                   std::size_t end) {
  const std::size_t n_rows = end - begin;
  const std::size_t width = matrix.n_columns;
  RowMajorCells<T> cells{
      matrix.data + (static_cast<std::ptrdiff_t>(begin) * matrix.row_stride),
      matrix.row_stride,
  };
  if (matrix.column_stride != 1 || matrix.row_stride != static_cast<std::ptrdiff_t>(width)) {
    auto* copy = reinterpret_cast<T*>(copy_.at_least(max_rows_ * width * sizeof(T)));
    // Copy a few rows at a time, so that a column-major source and the copy both stay in L1.
    constexpr std::size_t kRowsAtOnce = 64;
    for (std::size_t first = begin; first < end; first += kRowsAtOnce) {
      matrix.for_each_cell(first, std::min(end, first + kRowsAtOnce),
                           [=](std::size_t row, std::size_t column, T value) {
                             copy[((row - begin) * width) + column] = value;
                           });
    }
    cells = {copy, static_cast<std::ptrdiff_t>(width)};
  }
  return {cells, n_rows, check_values(Span<const T>{cells.data, n_rows * width})};
}

RowBlock RowBlockReader::read_from(const SparseMatrix& matrix, std::size_t begin, std::size_t end) {
  const std::size_t width = matrix.n_columns;
  if (!scattered_) {
    // calloc leaves pages alone until they are used, which matters with millions of columns.
    scattered_.reset(static_cast<double*>(std::calloc(max_rows_ * width, sizeof(double))));
    if (!scattered_) throw std::bad_alloc();
  }
  double* cells = scattered_.get();
  matrix.for_each_cell(scattered_begin_, scattered_end_,
                       [&](std::size_t row, std::size_t column, double /*value*/) {
                         cells[((row - scattered_begin_) * width) + column] = 0;
                       });
  matrix.for_each_cell(begin, end, [&](std::size_t row, std::size_t column, double value) {
    cells[((row - begin) * width) + column] = value;
  });
  scattered_begin_ = begin;
  scattered_end_ = end;
  const Span<const double> stored{
      matrix.values + matrix.offsets[begin],
      static_cast<std::size_t>(matrix.offsets[end] - matrix.offsets[begin]),
  };
  return {
      RowMajorCells<double>{cells, static_cast<std::ptrdiff_t>(width)},
      end - begin,
      check_values(stored),
  };
}

RowBlock RowBlockReader::read(std::size_t begin, std::size_t end) {
  return std::visit([&](const auto& view) { return read_from(view, begin, end); }, *matrix_);
}

}  // namespace gapforest::predict
