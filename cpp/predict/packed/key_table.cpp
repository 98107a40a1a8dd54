#include "predict/packed/key_table.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "model/tree.hpp"
#include "simd/dispatch.hpp"

namespace gapforest::predict {
namespace {

// Calls the kernel for values of type T, gathers strided values for it, and merges its reports.
template <class T, class Key>
class Converter {
 public:
  explicit Converter(const KeyKernels<Key>& kernels) : kernels_(&kernels) {}

  void convert(const T* values, std::ptrdiff_t stride, std::size_t count, Key* keys) {
    if (stride != 1) {
      gathered_.resize(count);
      for (std::size_t i = 0; i < count; ++i) {
        gathered_[i] = values[static_cast<std::ptrdiff_t>(i) * stride];
      }
      values = gathered_.data();
    }
    KeyReport own{};
    if constexpr (sizeof(T) == 1) own = kernels_->from_bytes(values, count, keys);
    if constexpr (sizeof(T) == 4) own = kernels_->from_floats(values, count, keys);
    if constexpr (sizeof(T) == 8) own = kernels_->from_doubles(values, count, keys);
    report_ = {report_.is_exact && own.is_exact, report_.has_missing || own.has_missing};
  }

  [[nodiscard]] KeyReport report() const { return report_; }

 private:
  const KeyKernels<Key>* kernels_;
  std::vector<T> gathered_;
  KeyReport report_{true, false};
};

template <class T>
const T* row_of(const DenseMatrix<T>& matrix, std::size_t row) {
  return matrix.data + (static_cast<std::ptrdiff_t>(row) * matrix.row_stride);
}

}  // namespace

template <class Key>
KeyTable<Key>::KeyTable(const Matrix& matrix)
    : matrix_(&matrix),
      kernels_(&simd::chosen_kernels<PackedKernels>().of<Key>()),
      n_features_(shape_of(matrix).n_columns),
      width_(divide_up(n_features_, KeyKernels<Key>::kSquareRows) * KeyKernels<Key>::kSquareRows) {}

template <class Key>
bool KeyTable<Key>::read(std::size_t begin, std::size_t end) {
  first_row_ = begin;
  n_rows_ = end - begin;
  keys_.at_least(column_in(Section::levels, n_strips() * width_));
  KeyReport report{};
  visit_dense(*matrix_, [&](const auto& matrix) {
    const bool is_row_major = std::abs(matrix.column_stride) <= std::abs(matrix.row_stride);
    report = is_row_major ? read_by_row(matrix) : read_by_column(matrix);
  });
  if (!report.is_exact) return false;

  // The top splits see whole strips, so the last one is padded with valid keys.
  const std::size_t n_last = n_rows_ - ((n_strips() - 1) * kStripRows);
  for (std::size_t feature = 0; feature < n_features_; ++feature) {
    Key* last = strip_at(n_strips() - 1) + (feature * kStripRows);
    std::fill(last + n_last, last + kStripRows, last[0]);
  }
  missing_right_offset_ = report.has_missing ? column_in(Section::missing_right, 0) : 0;
  Key* keys = keys_.data();
  std::replace_copy(keys, keys + missing_right_offset_, keys + missing_right_offset_, Key{0},
                    std::numeric_limits<Key>::max());
  has_level_column_.assign(n_features_, false);
  return true;
}

template <class Key>
template <class T>
KeyReport KeyTable<Key>::read_by_row(const DenseMatrix<T>& matrix) {
  constexpr std::size_t kSquareRows = KeyKernels<Key>::kSquareRows;
  Converter<T, Key> converter(*kernels_);
  std::vector<Key> block(kSquareRows * width_);
  for (std::size_t first = 0; first < n_rows_; first += kSquareRows) {
    for (std::size_t i = 0; i < std::min(kSquareRows, n_rows_ - first); ++i) {
      converter.convert(row_of(matrix, first_row_ + first + i), matrix.column_stride, n_features_,
                        &block[i * width_]);
    }
    if (!converter.report().is_exact) break;
    kernels_->copy_to_strip(block.data(), width_,
                            strip_at(first / kStripRows) + (first % kStripRows));
  }
  return converter.report();
}

template <class Key>
template <class T>
KeyReport KeyTable<Key>::read_by_column(const DenseMatrix<T>& matrix) {
  Converter<T, Key> converter(*kernels_);
  for (std::size_t first = 0; first < n_rows_ && converter.report().is_exact; first += kStripRows) {
    const T* values = row_of(matrix, first_row_ + first);
    for (std::size_t feature = 0; feature < n_features_; ++feature) {
      converter.convert(values + (static_cast<std::ptrdiff_t>(feature) * matrix.column_stride),
                        matrix.row_stride, std::min(kStripRows, n_rows_ - first),
                        strip_at(first / kStripRows) + (feature * kStripRows));
    }
  }
  return converter.report();
}

template <class Key>
std::uint32_t KeyTable<Key>::level_column(std::size_t feature) {
  // A byte key is the value itself.
  if constexpr (sizeof(Key) == 1) return column_in(Section::missing_left, feature);
  const std::uint32_t column = column_in(Section::levels, feature);
  if (has_level_column_[feature]) return column;
  visit_dense(*matrix_, [&](const auto& matrix) {
    for (std::size_t i = 0; i < n_rows_; ++i) {
      const double value = matrix.at(first_row_ + i, feature);
      const bool is_in_range = value >= 0 && value <= std::numeric_limits<model::Level>::max();
      const auto level = static_cast<Key>(is_in_range ? value : 0);
      strip_at(i / kStripRows)[column + (i % kStripRows)] =
          static_cast<double>(level) == value ? level : std::numeric_limits<Key>::max();
    }
  });
  has_level_column_[feature] = true;
  return column;
}

template class KeyTable<std::uint8_t>;
template class KeyTable<std::uint32_t>;
template class KeyTable<std::uint64_t>;

}  // namespace gapforest::predict
