// Compiled once for each instruction set: see simd/dispatch.hpp for what it may call.
#include "split/kernels.hpp"

#include "data/grid.hpp"
#include "simd/lanes.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

namespace {

data::CodeRange range_of(const Code* codes, int count) {
  const int last = (count - 1) / kLanes * kLanes;
  Ints lows = load_or_first(codes, last, count);
  Ints highs = lows;
  for (int i = 0; i < last; i += kLanes) {
    lows = min(lows, load(codes + i));
    highs = max(highs, load(codes + i));
  }
  return {reduce_min(lows), reduce_max(highs)};
}

// holds(first) gives the mask of a vector of columns, from `first` on.
template <class Holds>
ColumnSet columns_where(const Batch& batch, Holds holds) {
  ColumnSet set = 0;
  for (int first = 0; first < batch.n_columns; first += kLanes) {
    set |= holds(first) << static_cast<unsigned>(first);
  }
  return set & first_columns(batch.n_columns);
}

ColumnSet wider_than(const Batch& batch, Code span) {
  return columns_where(batch, [&](int first) {
    return greater(load(batch.highs + first) - load(batch.lows + first), broadcast(span));
  });
}

ColumnSet starting_at_missing(const Batch& batch) {
  return columns_where(batch, [&](int first) {
    return equal(load(batch.lows + first), broadcast(data::kMissingCode));
  });
}

void cut_at_random(Batch& batch, std::uint32_t seed) {
  // The compiler vectorises the inner loop. An int index, which may wrap, would make it gather.
  for (std::ptrdiff_t first = 0; first < batch.n_columns; first += kLanes) {
    Code cuts[kLanes];
#pragma GCC unroll 1
    for (std::ptrdiff_t lane = 0; lane < kLanes; ++lane) {
      const std::ptrdiff_t j = first + lane;
      cuts[lane] = data::random_cut(batch.lows[j], batch.highs[j], batch.features[j], seed);
    }
    store(batch.cuts + first, load(cuts));
  }
}

// One pass finds the two codes next to the cut, and a second, backwards, the rows that have them.
Neighbours neighbours(const Code* codes, int count, Code cut) {
  Ints below = broadcast(data::kMissingCode);
  Ints above = broadcast(data::kNoCode);
  for (int i = 0; i < count; i += kLanes) {
    const Ints lanes = load_or_first(codes, i, count);
    below = lanes > cut ? below : max(below, lanes);
    above = lanes > cut ? min(above, lanes) : above;
  }
  below = broadcast(reduce_max(below));
  above = broadcast(reduce_min(above));
  Neighbours found{0, 0, false};
  int n_found = 0;
  const auto look_at = [&](int first, Mask lanes) {
    const Mask is_left = equal(load(codes + first), below) & lanes;
    const Mask is_right = equal(load(codes + first), above) & lanes;
    if ((is_left | is_right) == 0) return;
    // The extra bit keeps the count of trailing zeros defined for an empty mask.
    const auto index = [=](Mask mask) { return first + __builtin_ctz(mask | Mask{1} << 31U); };
    found.left = is_left != 0 ? index(is_left) : found.left;
    found.right = is_right != 0 ? index(is_right) : found.right;
    n_found += count_true(is_left | is_right);
  };
  const int last = (count - 1) / kLanes * kLanes;
  look_at(last, first_n(count - last));
  for (int i = last - kLanes; i >= 0; i -= kLanes) look_at(i, first_n(kLanes));
  found.are_tied = n_found > 2;
  return found;
}

}  // namespace

constexpr Kernels kKernels = {
    range_of, neighbours, wider_than, starting_at_missing, cut_at_random,
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::split::Kernels gapforest::split::Kernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kKernels;
