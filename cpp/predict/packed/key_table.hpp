// Consecutive rows of a dense X, converted to keys and laid out in strips (see kernels.hpp).
//
// A packed node can only compare one key with one cut. Whatever else a split asks of a feature is
// therefore prepared here, as a further column that the node reads instead. The table has three
// sections of equal size:
//
//   missing_left   the keys, with the lowest key for NaN
//   missing_right  a copy with the highest key for NaN; filled only if there is any NaN
//   levels         a categorical feature's level numbers; a column is filled when first asked for
#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "predict/packed/kernels.hpp"

namespace gapforest::predict {

template <class Key>
class KeyTable {
 public:
  explicit KeyTable(const Matrix& matrix);

  // Converts rows begin .. end - 1. Returns false if Key cannot hold their values exactly.
  [[nodiscard]] bool read(std::size_t begin, std::size_t end);

  [[nodiscard]] std::size_t n_strips() const { return divide_up(n_rows_, kStripRows); }
  [[nodiscard]] const Key* strip(std::size_t index) const { return strip_at(index); }

  // The offset from a feature's column to the one in which NaN goes right; 0 if there is no NaN.
  [[nodiscard]] std::uint32_t missing_right_offset() const { return missing_right_offset_; }

  // The offset in a strip of the feature's level numbers. A value that is no level gets a key above
  // all levels.
  std::uint32_t level_column(std::size_t feature);

 private:
  enum class Section : std::uint8_t { missing_left, missing_right, levels };

  [[nodiscard]] Key* strip_at(std::size_t index) const {
    return keys_.data() + (index * width_ * kStripRows);
  }
  [[nodiscard]] std::uint32_t column_in(Section section, std::size_t feature) const {
    const std::size_t first = static_cast<std::size_t>(section) * n_strips() * width_;
    return static_cast<std::uint32_t>((first + feature) * kStripRows);
  }

  template <class T>
  KeyReport read_by_row(const DenseMatrix<T>& matrix);
  template <class T>
  KeyReport read_by_column(const DenseMatrix<T>& matrix);

  const Matrix* matrix_;
  const KeyKernels<Key>* kernels_;
  std::size_t n_features_;
  // The columns of a strip: the features, rounded up to whole squares for transposing.
  std::size_t width_;
  std::size_t first_row_ = 0;
  std::size_t n_rows_ = 0;
  Buffer<Key> keys_;
  std::uint32_t missing_right_offset_ = 0;
  std::vector<bool> has_level_column_;
};

}  // namespace gapforest::predict
