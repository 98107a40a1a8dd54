// Compiled once for each instruction set: see simd/dispatch.hpp for what it may call.
#include "split/fetch/kernels.hpp"

#include "simd/lanes.hpp"
#include "split/fetch/short_rows.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

namespace {

// Extends the ranges of kColumns <= 4 columns; the last one stands in for any that are lacking.
// Reducing four vectors together costs little more than one.
template <int kColumns>
[[gnu::always_inline]] inline void extend_some(Code* const* columns, int n_columns, int begin,
                                               int end, Code* lows, Code* highs) {
  const int last = begin + ((end - begin - 1) / kLanes * kLanes);
  const Code* codes[4];
  Ints low[4];
  Ints high[4];
  for (int j = 0; j < 4; ++j) {
    codes[j] = columns[min(j, min(n_columns, kColumns) - 1)];
    low[j] = high[j] = load_or_first(codes[j], last, end);
  }
  for (int i = begin; i < last; i += kLanes) {
    for (int j = 0; j < kColumns; ++j) {
      low[j] = min(low[j], load(codes[j] + i));
      high[j] = max(high[j], load(codes[j] + i));
    }
  }
  const Quad lowest = reduce_four(low, min<Ints>);
  const Quad highest = reduce_four(high, max<Ints>);
  store(lows, begin == 0 ? lowest : min(lowest, load<Quad>(lows)));
  store(highs, begin == 0 ? highest : max(highest, load<Quad>(highs)));
}

void extend_ranges(Code* const* columns, int n_columns, int begin, int end, Code* lows,
                   Code* highs) {
  if (n_columns == 1) {
    extend_some<1>(columns, 1, begin, end, lows, highs);
    return;
  }
  for (int first = 0; first < n_columns; first += 4) {
    extend_some<4>(columns + first, n_columns - first, begin, end, lows + first, highs + first);
  }
}

}  // namespace

constexpr FetchKernels kFetchKernels = {read_short_rows, extend_ranges};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::split::FetchKernels gapforest::split::FetchKernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kFetchKernels;
