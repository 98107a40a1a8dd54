// Compiled once for each instruction set: see simd/dispatch.hpp for what it may call.
#include "task/kernels.hpp"

#include "base/search.hpp"
#include "simd/lanes.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::task::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

namespace {

Moments moments(const double* weights, const double* targets, int count, double origin) {
  // Row i goes to partial sum i mod 8, so rounding does not depend on the width of the vectors.
  constexpr int kSums = 8;
  constexpr int kWidth = kLanes / 2;
  constexpr int kParts = kSums / kWidth;
  // Three arrays, since GCC would clear a larger one with `rep stos`, slow beside a small node.
  Doubles totals[kParts] = {};
  Doubles firsts[kParts] = {};
  Doubles seconds[kParts] = {};
  Longs differs{};
  const auto add = [&](int first, bool is_last) {
    for (int part = 0; part < kParts; ++part, first += kWidth) {
      auto weight = load<Doubles>(weights + first);
      auto offset = load<Doubles>(targets + first) - origin;
      if (is_last) {
        const Longs exists = iota<Doubles>() < count - first;
        weight = exists ? weight : Doubles{};
        offset = exists ? offset : Doubles{};
      }
      totals[part] += weight;
      firsts[part] += weight * offset;
      seconds[part] += weight * offset * offset;
      differs |= offset != 0;
    }
  };
  int first = 0;
  for (; first + kSums < count; first += kSums) add(first, false);
  add(first, true);
  const auto add_up = [](const Doubles* parts) {
    const auto of = [=](int sum) { return parts[sum / kWidth][sum % kWidth]; };
    return ((of(0) + of(4)) + (of(2) + of(6))) + ((of(1) + of(5)) + (of(3) + of(7)));
  };
  const bool is_constant = greater(Ints{}, bit_cast<Ints>(differs)) == 0;
  return {add_up(totals), add_up(firsts), add_up(seconds), is_constant};
}

// A binary search, down to one vector.
int count_below(const RowId* numbers, int count, RowId end) {
  const auto [first, left] = narrow_search<kLanes>(count, [=](int i) { return numbers[i] < end; });
  return first + count_true(greater(broadcast(end), load(numbers + first)) & first_n(left));
}

// The ends are all found first: those searches do not wait for each other, so their loads overlap.
void weigh_runs(const RowId* numbers, const std::int32_t* weights, int count,
                Span<const RowId> ends, Run* runs) {
  for (std::size_t r = 0; r < ends.size; ++r)
    runs[r].count = count_below(numbers, count, ends.data[r]);
  int first = 0;
  for (std::size_t r = 0; r < ends.size; ++r) {
    const int end = runs[r].count;
    runs[r] = {end - first, end - first};
    if (weights != nullptr) {
      Ints sums{};
      for (; first + kLanes < end; first += kLanes) sums += load(weights + first);
      runs[r].weight =
          reduce_sum(add_if_greater(sums, load(weights + first), broadcast(end - first), iota()));
    }
    first = end;
  }
}

// One pass with no search, so that only its end can be mispredicted.
void weigh_two_runs(const RowId* numbers, const std::int32_t* weights, int count, RowId end,
                    Run* runs) {
  // The rows and the weight of the first run, and the weight of both.
  Ints sums[4] = {};
  const auto add = [&](Ints some_numbers, Ints some_weights) {
    sums[0] = add_if_greater(sums[0], broadcast(1), broadcast(end), some_numbers);
    sums[1] = add_if_greater(sums[1], some_weights, broadcast(end), some_numbers);
    sums[2] += some_weights;
  };
  int i = 0;
  for (; i + kLanes < count; i += kLanes) add(load(numbers + i), load(weights + i));
  const Ints exists = iota() < count - i;
  add(exists ? load(numbers + i) : broadcast(end), exists ? load(weights + i) : Ints{});
  const Quad totals = reduce_four(sums, [](Ints a, Ints b) { return a + b; });
  runs[0] = {totals[0], totals[1]};
  runs[1] = {count - totals[0], totals[2] - totals[1]};
}

}  // namespace

constexpr Kernels kKernels = {moments, weigh_runs, weigh_two_runs};

}  // namespace gapforest::task::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::task::Kernels gapforest::task::Kernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kKernels;
