// Consecutive rows of a dense X as keys, in strips (see kernels.hpp). Key is uint8_t for whole
// numbers up to 255, uint32_t for what a float holds exactly, and uint64_t for the rest.
//
// What a split asks of a feature beyond a comparison is prepared as another column, so that a walk
// need not ask: NaN has the lowest key in the feature's own column, and the highest in a copy.
#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "predict/kernels.hpp"

namespace gapforest::predict {

template <class Key>
class KeyTile {
 public:
  explicit KeyTile(const Matrix& matrix);

  // Reads rows begin .. end - 1. Gives up if Key cannot stand for their values.
  [[nodiscard]] bool read(std::size_t begin, std::size_t end);

  [[nodiscard]] std::size_t n_strips() const { return divide_up(n_rows_, kStripRows); }
  [[nodiscard]] const Key* strip(std::size_t index) const { return strip_at(index); }

  // How far from a column its copy lies, in which NaN has the highest key.
  [[nodiscard]] std::uint32_t mirror() const { return mirror_; }

  // Where in a strip the feature's levels are. Any other value has a key above all levels.
  std::uint32_t level_column(std::size_t feature);

 private:
  // The tile is three planes of equal size, of which the later ones are rarely touched.
  enum class Plane : std::uint8_t { missing_low, missing_high, levels };

  [[nodiscard]] Key* strip_at(std::size_t index) const {
    return keys_.data() + (index * width_ * kStripRows);
  }
  [[nodiscard]] std::uint32_t column_in(Plane plane, std::size_t feature) const {
    const std::size_t first = static_cast<std::size_t>(plane) * n_strips() * width_;
    return static_cast<std::uint32_t>((first + feature) * kStripRows);
  }

  template <class T>
  KeyReport read_by_row(const DenseMatrix<T>& matrix);
  template <class T>
  KeyReport read_by_column(const DenseMatrix<T>& matrix);

  const Matrix* matrix_;
  const KeyKernels<Key>* kernels_;
  std::size_t n_features_;
  // Columns in a strip: the features, rounded up to whole blocks for transposing.
  std::size_t width_;
  std::size_t first_row_ = 0;
  std::size_t n_rows_ = 0;
  Buffer<Key> keys_;
  std::uint32_t mirror_ = 0;
  std::vector<bool> has_level_column_;
};

}  // namespace gapforest::predict
