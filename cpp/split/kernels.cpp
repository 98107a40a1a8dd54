// Compiled once for each instruction set. Nothing here may call an inline function from elsewhere,
// not even the standard library's: the linker would pick one build of it for the whole program.
#include "split/kernels.hpp"

#include "data/grid.hpp"
#include "simd/lanes.hpp"

#ifdef __AVX512F__
#include "split/column_shuffle.hpp"
#include "split/row_shuffle.hpp"
#endif

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is such a function.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

namespace {

#ifndef __AVX512F__
constexpr auto read_short_rows = nullptr;
constexpr auto read_long_rows = nullptr;
constexpr auto read_close_cells = nullptr;
#endif

void cover(Code* const* columns, int n_columns, int begin, int end, Code* lows, Code* highs) {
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

// holds(first) gives the lanes of the columns from `first` on.
template <class Holds>
ColumnSet columns_where(const Batch& batch, Holds holds) {
  ColumnSet set = 0;
  for (int first = 0; first < batch.size; first += kLanes) {
    set |= holds(first) << static_cast<unsigned>(first);
  }
  return set & first_columns(batch.size);
}

ColumnSet spanning(const Batch& batch, Code span) {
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
  // An index that could wrap would turn the loads into gathers.
  for (std::ptrdiff_t first = 0; first < batch.size; first += kLanes) {
    Code cuts[kLanes];
#pragma GCC unroll 1
    for (std::ptrdiff_t lane = 0; lane < kLanes; ++lane) {
      const std::ptrdiff_t j = first + lane;
      cuts[lane] = data::random_cut(batch.lows[j], batch.highs[j], batch.features[j], seed);
    }
    store(batch.cuts + first, load(cuts));
  }
}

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
    // The extra bit keeps the count of zeros defined.
    const auto place = [=](Mask mask) { return first + __builtin_ctz(mask | Mask{1} << 31U); };
    found.left = is_left != 0 ? place(is_left) : found.left;
    found.right = is_right != 0 ? place(is_right) : found.right;
    n_found += count_true(is_left | is_right);
  };
  const int last = (count - 1) / kLanes * kLanes;
  look_at(last, first_n(count - last));
  for (int i = last - kLanes; i >= 0; i -= kLanes) look_at(i, first_n(kLanes));
  found.are_shared = n_found > 2;
  return found;
}

Moments moments(const double* weights, const double* targets, int count, double origin) {
  // Row i goes to sum i mod 8, whatever the width of the vectors.
  constexpr int kSums = 8;
  constexpr int kWidth = kLanes / 2;
  constexpr int kParts = kSums / kWidth;
  Doubles sums[3][kParts] = {};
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
      sums[0][part] += weight;
      sums[1][part] += weight * offset;
      sums[2][part] += weight * offset * offset;
      differs |= offset != 0;
    }
  };
  int first = 0;
  for (; first + kSums < count; first += kSums) add(first, false);
  add(first, true);
  const auto total = [](const Doubles* parts) {
    const auto of = [=](int sum) { return parts[sum / kWidth][sum % kWidth]; };
    return ((of(0) + of(4)) + (of(2) + of(6))) + ((of(1) + of(5)) + (of(3) + of(7)));
  };
  const bool is_constant = greater(Ints{}, bit_cast<Ints>(differs)) == 0;
  return {total(sums[0]), total(sums[1]), total(sums[2]), is_constant};
}

int count_below(const RowId* rows, int count, RowId end) {
  int first = 0;
  for (; count > kLanes; count -= count / 2) {
    first += rows[first + (count / 2)] < end ? count / 2 : 0;
  }
  return first + count_true(greater(broadcast(end), load(rows + first)) & first_n(count));
}

Group leading_group(const RowId* rows, const std::int32_t* weights, int count, RowId end) {
  Ints sums{};
  int first = 0;
  for (; first + kLanes < count && rows[first + kLanes] < end; first += kLanes) {
    sums += load(weights + first);
  }
  const Ints last = iota() < count - first ? load(rows + first) : broadcast(end);
  sums = add_if_greater(sums, load(weights + first), broadcast(end), last);
  return {first + count_true(greater(broadcast(end), last)), reduce_sum(sums)};
}

// Moves the items of `mask`, each of type T, to the front of the vector.
template <class T>
Ints chosen_items(Ints items, Mask mask) {
  if constexpr (sizeof(T) == sizeof(Code)) return compress_lanes(items, mask);
#ifdef __AVX512F__
  return bit_cast<Ints>(_mm512_maskz_compress_epi64(static_cast<__mmask8>(mask), raw(items)));
#else
  // Each item is moved as two lanes. Byte i of the table is i with every bit doubled.
  static constexpr std::uint8_t kDoubled[] = {
      0x00, 0x03, 0x0c, 0x0f, 0x30, 0x33, 0x3c, 0x3f,
      0xc0, 0xc3, 0xcc, 0xcf, 0xf0, 0xf3, 0xfc, 0xff,
  };
  return compress_lanes(items, kDoubled[mask]);
#endif
}

// What follows the node belongs to another, which another thread may be splitting.
template <class T>
int partition(const Code* codes, int count, Code cut, T* items, void* room) {
  constexpr int kItems = sizeof(Ints) / sizeof(T);
  constexpr int kParts = kLanes / kItems;
  const auto part_of = [](Mask mask, int part) {
    return (mask >> static_cast<Mask>(part * kItems)) & first_n(kItems);
  };
  const int last = (count - 1) / kLanes * kLanes;
  T* const spare = static_cast<T*>(room);
  std::ptrdiff_t n_spared = 0;
  for (std::ptrdiff_t i = 0; i < last; i += kLanes) {
    const Mask goes_right = greater(load(codes + i), broadcast(cut));
    for (int part = 0; part < kParts; ++part) {
      T* source = items + i + (part * kItems);
      const Ints some = load(source);
      const Mask mask = part_of(goes_right, part);
      store(spare + n_spared, chosen_items<T>(some, mask));
      store(source - n_spared, chosen_items<T>(some, mask ^ first_n(kItems)));
      n_spared += count_true(mask);
    }
  }

  Ints rest[kParts];
  for (int part = 0; part < kParts; ++part) rest[part] = load(items + last + (part * kItems));
  T* next = items + last - n_spared;
  const auto append = [&](Ints some, int n_items) {
    store_n(next, some, n_items * kParts);
    next += n_items;
  };
  const auto append_rest = [&](Mask mask) {
    for (int part = 0; part < kParts; ++part) {
      append(chosen_items<T>(rest[part], part_of(mask, part)), count_true(part_of(mask, part)));
    }
  };
  const Mask exists = first_n(count - last);
  const Mask goes_right = greater(load(codes + last), broadcast(cut)) & exists;
  append_rest(exists ^ goes_right);
  const auto n_left = static_cast<int>(next - items);
  if (last > 0) {
    std::ptrdiff_t i = 0;
    for (; i + kItems < n_spared; i += kItems, next += kItems) store(next, load(spare + i));
    append(load(spare + i), static_cast<int>(n_spared - i));
  }
  append_rest(goes_right);
  return n_left;
}

}  // namespace

constexpr Kernels kKernels = {
    read_short_rows,
    read_long_rows,
    read_close_cells,
    cover,
    range_of,
    spanning,
    starting_at_missing,
    cut_at_random,
    neighbours,
    moments,
    count_below,
    leading_group,
    partition<std::int32_t>,
    partition<double>,
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::split::Kernels gapforest::split::Kernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kKernels;
