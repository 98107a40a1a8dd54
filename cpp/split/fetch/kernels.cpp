// Compiled once for each instruction set: see simd/dispatch.hpp for what it may call.
#include "split/fetch/kernels.hpp"

#include "simd/lanes.hpp"

#ifdef GAPFOREST_WIDE_SHUFFLES
#include "split/fetch/column_shuffle.hpp"
#include "split/fetch/row_shuffle.hpp"
#endif

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

namespace {

#ifndef GAPFOREST_WIDE_SHUFFLES
constexpr auto read_short_rows = nullptr;
constexpr auto read_long_rows = nullptr;
constexpr auto read_close_cells = nullptr;
#endif

// Four columns at a time, because reducing four vectors together costs little more than one.
void extend_ranges(Code* const* columns, int n_columns, int begin, int end, Code* lows,
                   Code* highs) {
  const int last = begin + ((end - begin - 1) / kLanes * kLanes);
  for (int first = 0; first < n_columns; first += 4) {
    const Code* codes[4];
    Ints low[4];
    Ints high[4];
    for (int j = 0; j < 4; ++j) {
      codes[j] = columns[min(first + j, n_columns - 1)];
      low[j] = high[j] = load_or_first(codes[j], last, end);
    }
    for (int i = begin; i < last; i += kLanes) {
      for (int j = 0; j < 4; ++j) {
        low[j] = min(low[j], load(codes[j] + i));
        high[j] = max(high[j], load(codes[j] + i));
      }
    }
    const Quad lowest = reduce_four(low, min<Ints>);
    const Quad highest = reduce_four(high, max<Ints>);
    store(lows + first, begin == 0 ? lowest : min(lowest, load<Quad>(lows + first)));
    store(highs + first, begin == 0 ? highest : max(highest, load<Quad>(highs + first)));
  }
}

}  // namespace

constexpr FetchKernels kFetchKernels = {
    read_short_rows,
    read_long_rows,
    read_close_cells,
    extend_ranges,
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::split::FetchKernels gapforest::split::FetchKernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kFetchKernels;
