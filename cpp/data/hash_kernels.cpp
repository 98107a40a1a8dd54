// Compiled once for each instruction set: see simd/dispatch.hpp for what it may call.
#include "data/hash_kernels.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::data::GAPFOREST_KERNEL_ISA {
namespace {

// Twice the bit pattern of infinity; doubling drops the sign. Larger patterns are NaN.
constexpr std::uint64_t kInfinityBits = std::uint64_t{0x7ff} << 53U;

// A cell's work has no branch, so that the compiler vectorises it, along rows or along columns.
template <class View>
bool hash_rows(const View& view, const std::uint64_t* column_keys, std::size_t begin,
               std::size_t end, std::uint64_t* hashes) {
  // Of another type than the keys, so that the compiler may keep a row's sum in a register.
  struct RowSum {
    unsigned long long value;
  };
  RowSum sums[kMaxHashedRows] = {};
  std::uint64_t n_infinite = 0;
  view.for_each_cell(begin, end, [&](std::size_t row, std::size_t column, double value) {
    // Adding zero turns -0.0 into 0.0.
    auto bits = bit_cast<std::uint64_t>(value + 0.0);
    n_infinite += static_cast<std::uint64_t>(bits << 1U == kInfinityBits);
    // All NaN hash alike.
    bits = __builtin_isnan(value) != 0 ? kInfinityBits : bits;
    sums[row - begin].value += (bits ^ (bits >> 32U)) * column_keys[column];
  });
  for (std::size_t i = 0; i < end - begin; ++i) hashes[i] = sums[i].value;
  return n_infinite > 0;
}

}  // namespace

constexpr HashKernels kHashKernels = {
    {
        hash_rows<DenseMatrix<std::uint8_t>>,
        hash_rows<DenseMatrix<float>>,
        hash_rows<DenseMatrix<double>>,
        hash_rows<SparseMatrix>,
    },
};

}  // namespace gapforest::data::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::data::HashKernels gapforest::data::HashKernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kHashKernels;
