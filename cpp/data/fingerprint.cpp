#include "data/fingerprint.hpp"

#include <array>
#include <atomic>
#include <type_traits>
#include <vector>

#include "base/random.hpp"
#include "data/hash_kernels.hpp"

namespace gapforest::data {

std::uint64_t fingerprint(const Matrix& matrix, const Execution& execution,
                          std::uint64_t* row_hashes) {
  const Shape shape = shape_of(matrix);
  std::vector<std::uint64_t> column_keys(shape.n_columns);
  for (std::size_t column = 0; column < shape.n_columns; ++column) {
    column_keys[column] = derive_seed(0, column) | 1U;
  }
  const auto& kernels = simd::chosen_kernels<HashKernels>();
  std::atomic<std::uint64_t> hash{derive_seed(shape.n_rows, shape.n_columns)};
  parallel_blocks(
      execution, {shape.n_rows, kMaxHashedRows}, [&](std::size_t begin, std::size_t end) {
        std::array<std::uint64_t, kMaxHashedRows> unwanted;
        std::uint64_t* hashes = row_hashes != nullptr ? row_hashes + begin : unwanted.data();
        const auto hash_rows = [&](const auto& view) {
          const auto kernel = std::get<HashRows<std::decay_t<decltype(view)>>>(kernels.hash_rows);
          return kernel(view, column_keys.data(), begin, end, hashes);
        };
        const bool has_infinity = std::visit(hash_rows, matrix);
        require(!has_infinity, kInfiniteFeature);
        std::uint64_t sum = 0;
        for (std::size_t row = begin; row < end; ++row)
          sum += derive_seed(hashes[row - begin], row);
        hash += sum;
      });
  return hash;
}

}  // namespace gapforest::data
