// Compiled once for each instruction set. Nothing here may call an inline function from elsewhere,
// not even the standard library's: the linker would pick one build of it for the whole program.
#include "split/kernels.hpp"

#include "base/lanes.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is such a function.
namespace gapforest::GAPFOREST_KERNEL_ISA {
namespace {

// The codes from `first` on; lanes past the end repeat the first code of all.
Ints load_codes(const Code* codes, int first, int count) {
  return lane_numbers() < count - first ? load(codes + first) : repeat(codes[0]);
}

Mask within(Ints codes, Window window) {
  return greater(codes, repeat(window.floor)) & ~greater(codes, repeat(window.top));
}

// Calls use(first, lanes) for each vector from `begin` to `end`. Only the last pays for a mask.
template <class Use>
[[gnu::always_inline]] inline void for_each_vector(int begin, int end, Use use) {
  for (; begin + kLanes < end; begin += kLanes) use(begin, first_lanes(kLanes));
  use(begin, first_lanes(end - begin));
}

CodeRange range(const Code* codes, int count) {
  const int last = (count - 1) / kLanes * kLanes;
  Ints low = load_codes(codes, last, count);
  Ints high = low;
  for (int i = 0; i < last; i += kLanes) {
    low = least(low, load(codes + i));
    high = greatest(high, load(codes + i));
  }
  return {least_of(low), greatest_of(high)};
}

CodeRange neighbours(const Code* codes, int count, Code cut) {
  Ints below = repeat(kMissingCode);
  Ints above = repeat(kNoCode);
  for (int i = 0; i < count; i += kLanes) {
    const Ints lanes = load_codes(codes, i, count);
    below = lanes > cut ? below : greatest(below, lanes);
    above = lanes > cut ? least(above, lanes) : above;
  }
  return {greatest_of(below), least_of(above)};
}

// Moves the cells in `window` one by one, which beats moving whole vectors when most are left out.
bool keep(const Cells& cells, Window window, int limit, Cells& kept) {
  const Cells from = cells;
  const Cells to = kept;
  std::int32_t* places = to.places;
  int count = 0;
  for (int i = 0; i < from.count; i += kLanes) {
    const Mask mask = within(load(from.codes + i), window) & first_lanes(from.count - i);
    list_lanes(places + count, i, mask);
    count += count_lanes(mask);
    if (count > limit) return false;
  }
  for (int i = 0; i < to.n_groups; ++i) to.group_ends[i] = 0;
  for (int i = 0; i < count; ++i) {
    const int place = places[i];
    const int group = from.groups[place];
    to.codes[i] = from.codes[place];
    to.groups[i] = group;
    to.amounts[i] = from.amounts[place];
    to.group_ends[group] = i + 1;
  }
  for (int layer = 1; layer < from.n_layers; ++layer) {
    for (int i = 0; i < count; ++i) {
      to.amounts[(layer * to.layer_stride) + i] =
          from.amounts[(layer * from.layer_stride) + places[i]];
    }
  }
  for (int group = 0, end = 0; group < to.n_groups; ++group) {
    to.group_ends[group] = end = greatest(end, to.group_ends[group]);
  }
  kept.count = count;
  return true;
}

// Calls use(plane, amounts, begin, end) with the cells that each plane sums.
template <class Use>
void for_each_plane(const Cells& cells, Use use) {
  int begin = 0;
  for (int group = 0; group < cells.n_groups; ++group) {
    const int end = cells.group_ends[group];
    use(group, cells.amounts, begin, end);
    begin = end;
  }
  for (int layer = 1; layer < cells.n_layers; ++layer) {
    use(cells.n_groups + layer - 1, cells.amounts + (layer * cells.layer_stride), 0, cells.count);
  }
}

void sum_at_cut(const Cells& cells, Code cut, Amount* totals, std::ptrdiff_t stride) {
  const Code* codes = cells.codes;
  for_each_plane(Cells(cells), [=](int plane, const Amount* amounts, int begin, int end) {
    Ints sums{};
    for (int i = begin; i < end; i += kLanes) {
      const Ints going = load(codes + i) > cut ? load(amounts + i) : Ints{};
      sums += lane_numbers() < end - i ? going : Ints{};
    }
    totals[plane * stride] = sum_of(sums);
  });
}

// Compares every cell with kVectors vectors of values, from number `first` on.
template <std::ptrdiff_t kVectors>
void sum_below_some(const Cells& cells, const Code* values, int first, const Amount* carried,
                    RightSums out) {
  Ints limits[kVectors];
  for (int v = 0; v < kVectors; ++v) {
    limits[v] = load_codes(values, first + (v * kLanes), out.n_cuts);
  }
  const Code* codes = cells.codes;
  for_each_plane(Cells(cells), [&](int plane, const Amount* amounts, int begin, int end) {
    Ints sums[kVectors];
    for (Ints& sum : sums) sum = repeat(carried[plane]);
    for (int i = begin; i < end; ++i) {
      const Ints code = repeat(codes[i]);
      const Ints amount = repeat(amounts[i]);
      for (int v = 0; v < kVectors; ++v) sums[v] = limits[v] > code ? sums[v] : sums[v] + amount;
    }
    for (std::ptrdiff_t v = 0; v < kVectors; ++v) {
      store(out.sums + (plane * out.stride) + first + (v * kLanes), sums[v]);
    }
  });
}

void sum_below_values(const Cells& cells, const Code* values, const Amount* carried,
                      const RightSums& out) {
  int first = 0;
  for (; out.n_cuts - first > 2 * kLanes; first += 3 * kLanes) {
    sum_below_some<3>(cells, values, first, carried, out);
  }
  if (out.n_cuts - first > kLanes) {
    sum_below_some<2>(cells, values, first, carried, out);
  } else if (out.n_cuts > first) {
    sum_below_some<1>(cells, values, first, carried, out);
  }
}

// Adds one layer to its histograms. Vectors find the slots and drop the cells outside the window,
// such as the zeros of an image; only the additions are done one by one.
void add_to_buckets(Cells cells, int layer, Window window, int shift, RightSums out) {
  // Small enough to stay in the first-level cache.
  constexpr int kChunk = 512;
  std::int32_t slots[kChunk + kLanes];
  Amount kept[kChunk + kLanes];
  const Amount* amounts = cells.amounts + (layer * cells.layer_stride);
  const auto group_stride = static_cast<std::int32_t>(layer == 0 ? out.stride : 0);
  Amount* buckets = out.sums + (layer == 0 ? 0 : (cells.n_groups + layer - 1) * out.stride);
  for (int begin = 0; begin < cells.count; begin += kChunk) {
    const int end = least(begin + kChunk, cells.count);
    int count = 0;
    for_each_vector(begin, end, [&](int i, Mask lanes) {
      const Ints codes = load(cells.codes + i);
      const Mask mask = within(codes, window) & lanes;
      const Ints bucket = (codes - (window.floor + 1)) >> shift;
      compress(slots + count, bucket + (load(cells.groups + i) * group_stride), mask);
      compress(kept + count, load(amounts + i), mask);
      count += count_lanes(mask);
    });
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) buckets[slots[i]] += kept[i];
  }
}

void sum_by_bucket(const Cells& cells, Window window, int shift, const Amount* carried,
                   const RightSums& out) {
  const RightSums table = out;
  const int n_planes = cells.n_groups + cells.n_layers - 1;
  std::memset(table.sums, 0, n_planes * table.stride * sizeof(Amount));
  for (int layer = 0; layer < cells.n_layers; ++layer) {
    add_to_buckets(cells, layer, window, shift, table);
  }
  for (int plane = 0; plane < n_planes; ++plane) {
    Amount* buckets = table.sums + (plane * table.stride);
    Ints above = repeat(carried[plane]);
    for (int j = table.n_cuts - kLanes; j >= 0; j -= kLanes) {
      const Ints sums = suffix_sums(load(buckets + j));
      store(buckets + j, sums + above);
      above += sums[0];
    }
  }
}

// gain(sums, left weight, right weight) scores a vector of cuts; `sums` is their place in plane 0.
template <class Gain>
float score(RightSums table, const NodeTotals& node, CutScores out, Gain gain) {
  Floats best = Floats{} + kNoGain;
  for (int j = 0; j < table.n_cuts; j += kLanes) {
    const Amount* sums = table.sums + j;
    Ints right = load(sums);
    for (int group = 1; group < node.n_groups; ++group)
      right += load(sums + (group * table.stride));
    const Ints left = node.weight - right;
    // Negative where a side is too light or has too few rows, and in lanes past the end.
    Ints slack = least(least(left, right) - node.min_weight, table.n_cuts - j - 1 - lane_numbers());
    if (node.min_rows > 1) {
      const Ints rows = load(sums + (node.n_scored * table.stride));
      slack = least(slack, least(rows, node.totals[node.n_scored] - rows) - node.min_rows);
    }
    const Floats gains =
        slack < 0 ? Floats{} + kNoGain : gain(sums, to_floats(left), to_floats(right));
    store(out.gains + j, gains);
    store(out.right_weights + j, right);
    best = greatest(best, gains);
  }
  // Floats order as their bits do, but for the negative ones, of which there is just one.
  return same_bits<float>(greatest_of(same_bits<Ints>(best)));
}

// The fall in variance is the squared excess of a side over its fair share, by the sides' weights.
float score_variance(const RightSums& table, const NodeTotals& totals, const CutScores& out) {
  const NodeTotals node = totals;
  const std::ptrdiff_t stride = table.stride;
  return score(table, node, out, [&](const Amount* sums, Floats left, Floats right) {
    Floats squares{};
    Floats sum{};
    for (int other = 0; other < node.n_scored - 1; ++other) {
      const int plane = other + static_cast<int>(other >= node.heaviest);
      const Floats excess = to_floats(load(sums + (plane * stride))) - (right * node.rates[plane]);
      squares += excess * excess;
      sum += excess;
    }
    if (node.n_groups > 1) squares += sum * sum;
    return squares / (left * right);
  });
}

// For positive values, to float precision. The library's logarithm differs between machines.
Floats logarithm(Floats values) {
  constexpr std::int32_t kBitsOfRootHalf = 0x3f3504f3;
  constexpr unsigned kMantissaBits = 23;
  constexpr float kLogOfTwo = 0.69314718F;
  const Ints bits = same_bits<Ints>(values);
  const Ints exponent = (bits - kBitsOfRootHalf) >> kMantissaBits;
  const auto near_one = same_bits<Floats>(bits - (exponent << kMantissaBits));
  // The series of 2 artanh.
  const Floats ratio = (near_one - 1) / (near_one + 1);
  const Floats square = ratio * ratio;
  const Floats series = 2 + (square * ((2.F / 3) + (square * ((2.F / 5) + (square * (2.F / 7))))));
  return (to_floats(exponent) * kLogOfTwo) + (ratio * series);
}

// The fall in entropy is the divergence of each side from the node; written so, nothing cancels.
float score_entropy(const RightSums& table, const NodeTotals& totals, const CutScores& out) {
  const NodeTotals node = totals;
  const std::ptrdiff_t stride = table.stride;
  return score(table, node, out, [&](const Amount* sums, Floats left, Floats right) {
    const Floats per_left = 1 / left;
    const Floats per_right = 1 / right;
    Floats gain{};
    for (int plane = 0; plane < node.n_groups; ++plane) {
      const Ints going = load(sums + (plane * stride));
      const float per_rate = 1 / node.rates[plane];
      const auto divergence = [&](Floats amount, Floats per_side) {
        return amount * logarithm(amount * per_side * per_rate);
      };
      gain += divergence(to_floats(going), per_right) +
              divergence(to_floats(node.totals[plane] - going), per_left);
    }
    return greatest(gain, Floats{});
  });
}

Code lowest_with_gain(const Code* codes, const float* gains, int count, float gain) {
  Ints lowest = repeat(kNoCode);
  for (int i = 0; i < count; i += kLanes) {
    lowest = load<Floats>(gains + i) == gain ? least(lowest, load(codes + i)) : lowest;
  }
  return least_of(lowest);
}

int count_above(const Amount* values, int count, Amount limit) {
  int above = 0;
  for (int i = 0; i < count; i += kLanes) {
    above += count_lanes(greater(load(values + i), repeat(limit)) & first_lanes(count - i));
  }
  return above;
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
        const Longs exists = lane_numbers<Doubles>() < count - first;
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
  const bool is_constant = greater(Ints{}, same_bits<Ints>(differs)) == 0;
  return {total(sums[0]), total(sums[1]), total(sums[2]), is_constant};
}

template <class AmountOf>
Amount fill_amounts(int count, Amount* amounts, AmountOf amount_of) {
  Amount total = 0;
  for (int i = 0; i < count; ++i) total += amounts[i] = amount_of(i);
  return total;
}

Amount scale_weights(const double* weights, int count, double scale, Amount* amounts) {
  return fill_amounts(count, amounts,
                      [=](int i) { return greatest(static_cast<Amount>(weights[i] * scale), 1); });
}

Amount scale_targets(const double* weights, const double* targets, int count, double origin,
                     double scale, bool weigh_last, Amount* amounts) {
  if (weigh_last) {
    return fill_amounts(count, amounts, [=](int i) {
      return static_cast<Amount>(weights[i]) * static_cast<Amount>((targets[i] - origin) * scale);
    });
  }
  return fill_amounts(count, amounts, [=](int i) {
    return static_cast<Amount>(weights[i] * (targets[i] - origin) * scale);
  });
}

// Writes the kLanes items at `source` to the ends of both sides. `source` may be `left`.
void deal(const RowId* source, Mask goes_right, RowId* left, RowId* right) {
  const Ints items = load(source);
  compress(right, items, goes_right);
  compress(left, items, goes_right ^ first_lanes(kLanes));
}

void deal(const double* source, Mask goes_right, double* left, double* right) {
#ifdef __AVX512F__
  for (int half = 0; half < 2; ++half, source += kLanes / 2, goes_right >>= Mask{kLanes / 2}) {
    const __m512d items = _mm512_loadu_pd(source);
    const auto mask = static_cast<__mmask8>(goes_right);
    store(right, _mm512_maskz_compress_pd(mask, items));
    store(left, _mm512_maskz_compress_pd(static_cast<__mmask8>(~mask), items));
    right += count_lanes(mask);
    left += (kLanes / 2) - count_lanes(mask);
  }
#elif defined(__AVX2__)
  // Each item is moved as two lanes. Byte i of the table is i with every bit doubled.
  static constexpr std::uint8_t kDoubled[] = {
      0x00, 0x03, 0x0c, 0x0f, 0x30, 0x33, 0x3c, 0x3f,
      0xc0, 0xc3, 0xcc, 0xcf, 0xf0, 0xf3, 0xfc, 0xff,
  };
  for (int half = 0; half < 2; ++half, source += kLanes / 2, goes_right >>= Mask{kLanes / 2}) {
    const Ints items = load(source);
    const Mask mask = kDoubled[goes_right & first_lanes(kLanes / 2)];
    compress(right, items, mask);
    compress(left, items, mask ^ first_lanes(kLanes));
    right += count_lanes(mask) / 2;
    left += (kLanes - count_lanes(mask)) / 2;
  }
#else
  for (int lane = 0; lane < kLanes; ++lane, goes_right >>= 1U) {
    *left = *right = source[lane];
    right += goes_right & 1U;
    left += ~goes_right & 1U;
  }
#endif
}

template <class T>
int partition(const Code* codes, int count, Code cut, T* items, T* spare) {
  int i = 0;
  int n_right = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Mask goes_right = greater(load(codes + i), repeat(cut));
    deal(items + i, goes_right, items + i - n_right, spare + n_right);
    n_right += count_lanes(goes_right);
  }
  // The items that follow belong to another node, so the rest are moved one by one.
  for (; i < count; ++i) {
    items[i - n_right] = spare[n_right] = items[i];
    n_right += static_cast<int>(codes[i] > cut);
  }
  std::memcpy(items + count - n_right, spare, n_right * sizeof(T));
  return count - n_right;
}

}  // namespace

constexpr Kernels kKernels = {
    range,         neighbours,     keep,          sum_at_cut,       sum_below_values,
    sum_by_bucket, score_variance, score_entropy, lowest_with_gain, count_above,
    moments,       scale_weights,  scale_targets, partition<RowId>, partition<double>,
};

}  // namespace gapforest::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::Kernels gapforest::Kernels::GAPFOREST_KERNEL_ISA = GAPFOREST_KERNEL_ISA::kKernels;
