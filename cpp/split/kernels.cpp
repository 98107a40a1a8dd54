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

// One pass finds the two codes next to the cut, and a second the rows that have them. Neither has a
// branch that depends on the codes.
Neighbours neighbours(const Code* codes, int count, Code cut) {
  const int last = (count - 1) / kLanes * kLanes;
  // With wrapping, this makes cut + 1 the least of all numbers, and so `cut` the greatest.
  const Code rotation = data::kNoCode - cut;
  Ints below = load_or_first(codes, last, count) + rotation;
  Ints above = below;
  for (int i = 0; i < last; i += kLanes) {
    below = max(below, load(codes + i) + rotation);
    above = min(above, load(codes + i) + rotation);
  }
  below = reduce(below, max<Ints>) - rotation;
  above = reduce(above, min<Ints>) - rotation;

  // Rows are counted down from `count`, so the first that has a code is a maximum.
  Ints countdown = count - iota();
  Ints left{};
  Ints right{};
  Ints n_found{};
  const auto look_at = [&](Ints lanes) {
    const Ints is_left = lanes == below;
    const Ints is_right = lanes == above;
    left = max(left, countdown & is_left);
    right = max(right, countdown & is_right);
    n_found -= is_left | is_right;
    countdown -= kLanes;
  };
  for (int i = 0; i < last; i += kLanes) look_at(load(codes + i));
  look_at(countdown > 0 ? load(codes + last) : broadcast(-1));
  return {count - reduce_max(left), count - reduce_max(right), reduce_sum(n_found) > 2};
}

}  // namespace

constexpr Kernels kKernels = {
    range_of, neighbours, wider_than, starting_at_missing, cut_at_random,
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::split::Kernels gapforest::split::Kernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kKernels;
