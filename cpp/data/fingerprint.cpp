#include "data/fingerprint.hpp"

#include <array>
#include <atomic>
#include <vector>

#include "base/random.hpp"

namespace gapforest::data {
namespace {

constexpr std::size_t kRowsPerTask = 1024;
// Twice the bit pattern of infinity; doubling drops the sign. Larger patterns are NaN.
constexpr std::uint64_t kInfinityBits = std::uint64_t{0x7ff} << 53U;

// A row hashes to the sum of its cells times their columns' keys: zeros add nothing, and the order
// of the visits does not matter.
template <class View>
std::uint64_t hash_rows(const View& view, const std::uint64_t* column_keys, std::size_t begin,
                        std::size_t end, std::uint64_t* row_hashes) {
  // Of another type than the keys, so that the compiler may keep a row's sum in a register.
  struct RowSum {
    unsigned long long value;
  };
  std::array<RowSum, kRowsPerTask> sums{};
  bool has_infinity = false;
  view.for_each_cell(begin, end, [&](std::size_t row, std::size_t column, double value) {
    value += 0.0;  // Turns -0.0 into 0.0.
    auto bits = bit_cast<std::uint64_t>(value);
    // All NaN hash alike.
    if (bits << 1U >= kInfinityBits) {
      has_infinity |= bits << 1U == kInfinityBits;
      bits = kInfinityBits;
    }
    sums[row - begin].value += (bits ^ (bits >> 32U)) * column_keys[column];
  });
  require(!has_infinity, kInfiniteFeature);
  std::uint64_t hash = 0;
  for (std::size_t row = begin; row < end; ++row) {
    hash += derive_seed(sums[row - begin].value, row);
    if (row_hashes != nullptr) row_hashes[row] = sums[row - begin].value;
  }
  return hash;
}

}  // namespace

std::uint64_t fingerprint(const Matrix& matrix, const Execution& execution,
                          std::uint64_t* row_hashes) {
  const Shape shape = shape_of(matrix);
  std::vector<std::uint64_t> column_keys(shape.n_columns);
  for (std::size_t column = 0; column < shape.n_columns; ++column) {
    column_keys[column] = derive_seed(0, column) | 1U;
  }
  std::atomic<std::uint64_t> hash{derive_seed(shape.n_rows, shape.n_columns)};
  parallel_blocks(execution, {shape.n_rows, kRowsPerTask}, [&](std::size_t begin, std::size_t end) {
    hash += std::visit(
        [&](const auto& view) {
          return hash_rows(view, column_keys.data(), begin, end, row_hashes);
        },
        matrix);
  });
  return hash;
}

}  // namespace gapforest::data
