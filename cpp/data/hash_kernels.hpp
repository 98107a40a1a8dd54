// The loop that hashes the rows of a matrix, for its fingerprint.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>

#include "base/matrix.hpp"
#include "simd/dispatch.hpp"

namespace gapforest::data {

constexpr std::size_t kMaxHashedRows = 1024;

// Fills `hashes` for rows begin .. end - 1, at most kMaxHashedRows, and says whether a cell of them
// is infinite. A row hashes to the sum of its cells times their columns' keys: zeros add nothing,
// and the order of the visits does not matter.
template <class View>
using HashRows = bool (*)(const View& view, const std::uint64_t* column_keys, std::size_t begin,
                          std::size_t end, std::uint64_t* hashes);

struct HashKernels {
  std::tuple<HashRows<DenseMatrix<std::uint8_t>>, HashRows<DenseMatrix<float>>,
             HashRows<DenseMatrix<double>>, HashRows<SparseMatrix>>
      hash_rows;

  static const HashKernels baseline, avx2, avx512;
};

}  // namespace gapforest::data
