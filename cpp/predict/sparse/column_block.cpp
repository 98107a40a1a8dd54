#include "predict/sparse/column_block.hpp"

#include <cmath>
#include <numeric>

namespace gapforest::predict {

// A counting sort by column. Column c is counted in offsets_[c + 2]. The prefix sum puts its start
// in offsets_[c + 1], and filling advances that to its end, which is the start of column c + 1.
void ColumnBlock::read(const SparseMatrix& matrix, std::size_t begin, std::size_t end) {
  offsets_.assign(matrix.n_columns + 2, 0);
  matrix.for_each_cell(begin, end, [&](std::size_t /*row*/, std::size_t column, double value) {
    require(!std::isinf(value), kInfiniteFeature);
    ++offsets_[column + 2];
  });
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
  rows_.resize(offsets_.back());
  values_.resize(offsets_.back());
  matrix.for_each_cell(begin, end, [&](std::size_t row, std::size_t column, double value) {
    const std::size_t entry = offsets_[column + 1]++;
    rows_[entry] = static_cast<Index>(row - begin);
    values_[entry] = value;
  });
}

}  // namespace gapforest::predict
