#include "data/table.hpp"

#include <algorithm>

namespace gapforest {
namespace {

template <class T>
double cell_of(const DenseMatrix<T>& matrix, std::size_t row, std::size_t column) {
  return matrix.at(row, column);
}

double cell_of(const SparseMatrix& matrix, std::size_t row, std::size_t column) {
  const FeatureId* last = matrix.columns + matrix.offsets[row + 1];
  const FeatureId* found =
      std::find(matrix.columns + matrix.offsets[row], last, static_cast<FeatureId>(column));
  return found == last ? 0 : matrix.values[found - matrix.columns];
}

}  // namespace

double Table::value(RowId row, std::size_t column) const {
  return std::visit([&](const auto& matrix) { return cell_of(matrix, source_rows[row], column); },
                    source);
}

}  // namespace gapforest
