// Compiled once for each instruction set: see simd/dispatch.hpp for what it may call.
// kernels.hpp has the method and the terms. Each search lays out its cuts, sums the right side of
// each (sums.hpp), scores them (scores.hpp), and picks the best.
#include "split/screen/kernels.hpp"

#include "simd/lanes.hpp"
#include "split/screen/scores.hpp"
#include "split/screen/sums.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {
namespace {

// The members of a set, followed by a vector's worth of repeats of the first.
struct ColumnList {
  explicit ColumnList(ColumnSet set) {
    for (unsigned first = 0; first < kMaxBatch && set >> first != 0; first += kLanes) {
      const Mask some = (set >> first) & first_n(kLanes);
      store_true_indices(items + count, static_cast<int>(first), some);
      count += count_true(some);
    }
    store(items + count, broadcast(__builtin_ctz(set)));
  }

  int count = 0;
  int items[kMaxBatch + kLanes];
};

constexpr int kMaxVectors = kMaxBatch * kFewRows / kLanes;

// The cut vectors of a batch, column after column. Every column has the same number of them.
struct CutVectors {
  int count;
  const Code* codes[kMaxVectors];
  Ints cuts[kMaxVectors];
  // Float gains as int32. Non-negative floats compare like their bits; the only negative gain is
  // kNoGain.
  Ints gain_bits[kMaxVectors];
  Ints right_sizes[kMaxVectors];
};

// The same cuts, for sums in bytes: a map for each column, and each cut in all bytes of its lane.
struct ByteCuts {
  ByteMap maps[kMaxBatch];
  Ints cuts[kMaxBatch * kVectorsPerColumn];
};

// Fills in the gains and sizes of all cuts, and returns the bits of the greatest gain.
std::int32_t score_all(const QuantizedNode& node, const RowTerms& rows, CutVectors& vectors,
                       const ByteCuts* bytes = nullptr) {
  Ints best = broadcast(bit_cast<std::int32_t>(kNoGain));
  for (int first = 0; first < vectors.count; first += kVectorsPerGroup) {
    const int n_vectors = min(vectors.count - first, kVectorsPerGroup);
    Group group{n_vectors, vectors.codes + first, vectors.cuts + first, nullptr, nullptr};
    if (bytes != nullptr) {
      group.byte_cuts = bytes->cuts + first;
      group.byte_maps = bytes->maps + (first / kVectorsPerColumn);
    }
    sum_channels(node, rows, group);
    specialize(node, [&](const QuantizedNode& known) __attribute__((always_inline)) {
      for (std::ptrdiff_t v = 0; v < n_vectors; ++v) {
        const CutScores scores = score_cuts(known, known.sums + (v * kLanes));
        vectors.gain_bits[first + v] = bit_cast<Ints>(scores.gains);
        vectors.right_sizes[first + v] = scores.right_sizes;
        best = max(best, bit_cast<Ints>(scores.gains));
      }
    });
  }
  return reduce_max(best);
}

// Looks at all vectors, without a branch, because which one wins cannot be predicted.
int first_vector_with(const CutVectors& vectors, std::int32_t gain_bits) {
  int first = 0;
  for (int v = min(vectors.count, kMaxVectors); v-- > 0;) {
    first = equal(vectors.gain_bits[v], broadcast(gain_bits)) != 0 ? v : first;
  }
  return first;
}

BestCut try_every_cut(const QuantizedNode& node, const RowTerms& rows, const Batch& batch,
                      ColumnSet columns) {
  const int count = rows.count;
  const int per_column = (count + kLanes - 1) / kLanes;
  CutVectors vectors;
  int n_vectors = 0;
  for_each_column(columns, [&](int j) {
    const Code* codes = batch.codes[j];
    for (int first = 0; first < count; first += kLanes, ++n_vectors) {
      vectors.codes[n_vectors] = codes;
      vectors.cuts[n_vectors] = load_or_first(codes, first, count) - 1;
    }
  });
  vectors.count = n_vectors;
  const std::int32_t best = score_all(node, rows, vectors);
  // The cuts are in the order of the rows, so the lowest of the best must be looked for.
  const int column = first_vector_with(vectors, best) / per_column;
  Ints lowest = broadcast(data::kNoCode);
  for (int v = column * per_column; v < (column + 1) * per_column; ++v) {
    lowest = vectors.gain_bits[v] == best ? min(lowest, vectors.cuts[v]) : lowest;
  }
  return {bit_cast<float>(best), ColumnList(columns).items[column], reduce_min(lowest), {0, 0}};
}

// Here and below, `column` is a place in the ColumnList, not in the batch.
//
// How many of a column's spaced cuts send more than `size` right. Those are its lowest cuts.
int count_cuts_above(const CutVectors& vectors, int column, FixedPoint size) {
  int count = 0;
  for (int v = column * kVectorsPerColumn; v < (column + 1) * kVectorsPerColumn; ++v) {
    count += count_true(greater(vectors.right_sizes[v], broadcast(size)));
  }
  return count;
}

// Spaced cut `number` of a column.
Code spaced_cut(const CutVectors& vectors, std::ptrdiff_t column, int number) {
  const void* cuts = vectors.cuts + (column * kVectorsPerColumn);
  return load<Code>(static_cast<const Code*>(cuts) + number);
}

// Finds the columns in which no cut leaves a fifth of the node, and what the limits demand, on both
// sides.
void find_dense_intervals(const QuantizedNode& node, const CutVectors& vectors,
                          const ColumnList& columns, DenseIntervals& dense) {
  const bool counts_rows = node.min_rows > 1;
  const FixedPoint size = counts_rows ? node.totals[node.n_scored] : node.weight;
  const FixedPoint margin = max(size / 5, counts_rows ? node.min_rows : node.min_weight);
  dense.count = 0;
  for (int j = 0; j < columns.count; ++j) {
    const int n_too_low = count_cuts_above(vectors, j, size - margin);
    const int n_not_too_high = count_cuts_above(vectors, j, margin - 1);
    // Skip the column if some cut is neither too low nor too high, or if all are one or the other.
    // That is one branch, because each part alone is unpredictable where most values are zero.
    const int above = min(max(n_too_low, 1), kScreenCuts - 1);
    if (max(n_not_too_high - above, above - n_too_low) > 0) continue;
    const CodeInterval codes{spaced_cut(vectors, j, above - 1), spaced_cut(vectors, j, above)};
    if (codes.top - codes.floor > 1) dense.items[dense.count++] = {columns.items[j], codes};
  }
}

// Appends the cut vectors of one column, with cuts from `low` to `high` - 1.
//
// Cuts lie at low + k * step, for k from 0 to `top`. The step is 1, unless the spacing is coarse:
// then it is the least power of two that makes k fit a byte. Cut i has k = i + fraction[i] * spare,
// so cuts are distinct for as long as there are codes for them. A code's byte is
// ceil((code - low) / step) - 128.
void add_spaced_cuts(const Code* codes, Code low, Code high, CutSpacing spacing,
                     CutVectors& vectors, ByteCuts& bytes) {
  // The byte values that are left when `low` and `high` have one each.
  constexpr unsigned kInnerBytes = 254;
  constexpr std::int32_t kEveryByte = 0x01010101;
  const int n_inner = high - low - 1;
  const unsigned excess = spacing.is_coarse ? max(n_inner - 1, 0) / kInnerBytes : 0;
  // The bit width of `excess`, without a branch for zero.
  const unsigned shift = __builtin_clz(1) - __builtin_clz((2 * excess) + 1);
  const auto step = static_cast<int>(1U << shift);
  const auto top = static_cast<int>(static_cast<unsigned>(n_inner + step - 1) >> shift);
  const auto spare = static_cast<float>(max(top + 1 - kScreenCuts, 0));
  bytes.maps[vectors.count / kVectorsPerColumn] = {-low - 1 - (kMaxByte * step), shift, high};
  for (int first = 0; first < kScreenCuts; first += kLanes, ++vectors.count) {
    const Ints extra = to_ints(load<Floats>(spacing.fractions + first) * spare);
    const Ints steps = min(iota() + first + extra, broadcast(top));
    vectors.codes[vectors.count] = codes;
    vectors.cuts[vectors.count] = min((steps << shift) + low, broadcast(high - 1));
    // Flipping the top bit turns k into the signed byte k - 128.
    bytes.cuts[vectors.count] = (steps ^ (kMaxByte + 1)) * kEveryByte;
  }
}

BestCut try_spaced_cuts(const QuantizedNode& node, const RowTerms& rows, const Batch& batch,
                        ColumnSet set, CutSpacing spacing, DenseIntervals& dense) {
  const ColumnList columns(set);
  CutVectors vectors;
  ByteCuts bytes;
  vectors.count = 0;
  for_each_column(set, [&](int j) {
    const Code low = max(batch.lows[j], batch.cuts[j]);
    add_spaced_cuts(batch.codes[j], low, batch.highs[j], spacing, vectors, bytes);
  });
  const bool fits_bytes = spacing.is_coarse && node.byte_run > 0;
  const std::int32_t best = score_all(node, rows, vectors, fits_bytes ? &bytes : nullptr);
  find_dense_intervals(node, vectors, columns, dense);

  const int v = first_vector_with(vectors, best);
  const int lane = __builtin_ctz(equal(vectors.gain_bits[v], broadcast(best)));
  const int column = v / kVectorsPerColumn;
  const int number = (v % kVectorsPerColumn * kLanes) + lane;
  const int j = columns.items[column];
  BestCut found{bit_cast<float>(best), j, spaced_cut(vectors, column, number), {0, 0}};
  const Code high = batch.highs[j];
  if (high - batch.lows[j] <= kScreenCuts) return found;
  // From the cut before the best, to the first after it that divides the rows differently.
  const int after = count_cuts_above(vectors, column, vectors.right_sizes[v][lane] - 1);
  found.unsearched = {
      spaced_cut(vectors, column, max(number - 1, 0)),
      after < kScreenCuts ? spaced_cut(vectors, column, after) : high,
  };
  return found;
}

// Calls use(channel, terms, begin, end) with the array and the rows that each channel sums.
template <class Use>
[[gnu::always_inline]] inline void for_each_channel(const QuantizedNode& node, const RowTerms& rows,
                                                    Use use) {
  const int n_classes = node.n_classes;
  for (int channel = 0, begin = 0; channel < n_classes; begin = rows.class_ends[channel++]) {
    use(channel, rows.terms, begin, rows.class_ends[channel]);
  }
  for (int array = 1; array < node.n_arrays; ++array) {
    use(n_classes + array - 1, rows.terms + (array * rows.array_stride), 0, rows.count);
  }
}

// Sums every channel for kWidth <= 4 of the listed columns, from `first` on, each at its one cut.
template <int kWidth>
void sum_given_cuts(const QuantizedNode& node, const RowTerms& rows, const Batch& batch,
                    const ColumnList& columns, const Code* all_cuts, int first) {
  const Code* codes[kWidth];
  Ints cuts[kWidth];
  for (std::ptrdiff_t j = 0; j < kWidth; ++j) {
    codes[j] = batch.codes[columns.items[first + j]];
    cuts[j] = broadcast(all_cuts[columns.items[first + j]]);
  }
  FixedPoint* const out = node.sums + first;
  const auto sum = [&](int channel, const FixedPoint* terms, std::ptrdiff_t begin, int end) {
    Ints sums[4] = {};
    const auto add = [&](std::ptrdiff_t i, Ints lanes) {
      for (int j = 0; j < kWidth; ++j) {
        sums[j] = add_if_greater(sums[j], lanes, load(codes[j] + i), cuts[j]);
      }
    };
    for (; begin + kLanes < end; begin += kLanes) add(begin, load(terms + begin));
    add(begin, iota() < static_cast<int>(end - begin) ? load(terms + begin) : Ints{});
    store(out + (channel * kChannelStride),
          reduce_four(sums, [](Ints a, Ints b) { return a + b; }));
  };
  for_each_channel(node, rows, sum);
}

// With only one cut in each column, lanes are rows while summing, and columns while scoring.
BestCut try_given_cuts(const QuantizedNode& node, const RowTerms& rows, const Batch& batch,
                       ColumnSet set, const Code* all_cuts) {
  const ColumnList columns(set);
  if (columns.count == 1) {
    sum_given_cuts<1>(node, rows, batch, columns, all_cuts, 0);
  } else {
    // A last pass is filled up with repeats of the first column.
    for (int first = 0; first < columns.count; first += 4) {
      sum_given_cuts<4>(node, rows, batch, columns, all_cuts, first);
    }
  }
  BestCut found{kNoGain, 0, 0, {0, 0}};
  for (int first = 0; first < columns.count; first += kLanes) {
    const Floats gains = score_cuts(node, node.sums + first).gains;
    const Ints bits = bit_cast<Ints>(iota() < columns.count - first ? gains : Floats{} + kNoGain);
    const std::int32_t best = reduce_max(bits);
    const int column = first + __builtin_ctz(equal(bits, broadcast(best)));
    found.column = bit_cast<float>(best) > found.gain ? column : found.column;
    found.gain = max(found.gain, bit_cast<float>(best));
  }
  found.column = columns.items[found.column];
  found.cut = all_cuts[found.column];
  return found;
}

void keep_interval(const QuantizedNode& node, const RowTerms& rows, const Code* codes,
                   CodeInterval interval, RowTerms& kept, Code* kept_codes) {
  const RowTerms to = kept;
  const int n_classes = node.n_classes;
  int count = 0;
  for_each_channel(node, rows, [&](int channel, const FixedPoint* terms, int begin, int end) {
    // The classes fill array 0 one after another. Every other channel starts an array of its own.
    const bool is_class = channel < n_classes;
    FixedPoint* kept_terms =
        to.terms + (is_class ? 0 : (channel - n_classes + 1) * to.array_stride);
    if (!is_class) count = 0;
    Ints above{};
    const auto take = [&](int i, Ints lanes) {
      const Mask is_kept =
          greater(lanes, broadcast(interval.floor)) & ~greater(lanes, broadcast(interval.top));
      above = add_if_greater(above, load(terms + i), lanes, broadcast(interval.top));
      compress_store(kept_terms + count, load(terms + i), is_kept);
      if (is_class) compress_store(kept_codes + count, lanes, is_kept);
      count += count_true(is_kept);
    };
    for (; begin + kLanes < end; begin += kLanes) take(begin, load(codes + begin));
    take(begin, iota() < end - begin ? load(codes + begin) : broadcast(interval.floor));
    to.carried[channel] = rows.carried[channel] + reduce_sum(above);
    if (is_class) to.class_ends[channel] = count;
  });
  kept.count = count;
}

// terms_from(i) gives a vector of the terms from row i on. Returns their total.
template <class TermsFrom>
FixedPoint fill_terms(int count, FixedPoint* terms, TermsFrom terms_from) {
  Ints total{};
  for (int i = 0; i < count; i += kLanes) {
    const Ints lanes = iota() < count - i ? terms_from(i) : Ints{};
    store(terms + i, lanes);
    total += lanes;
  }
  return reduce_sum(total);
}

// reals_from(i) gives the Doubles from row i on. Two of those make one vector of integers.
template <class RealsFrom>
Ints truncated(int first, RealsFrom reals_from) {
  return to_ints(reals_from(first), reals_from(first + (kLanes / 2)));
}

FixedPoint quantize_weights(const double* weights, int count, double scale, FixedPoint* terms) {
  const auto scaled = [=](int i) { return load<Doubles>(weights + i) * scale; };
  return fill_terms(count, terms, [=](int i) { return max(truncated(i, scaled), broadcast(1)); });
}

FixedPoint quantize_targets(const double* weights, const double* targets, int count, double origin,
                            double scale, bool rounds_first, FixedPoint* terms) {
  const auto weight = [=](int i) { return load<Doubles>(weights + i); };
  const auto scaled = [=](int i) { return (load<Doubles>(targets + i) - origin) * scale; };
  if (rounds_first) {
    return fill_terms(count, terms,
                      [=](int i) { return truncated(i, weight) * truncated(i, scaled); });
  }
  const auto weighted = [=](int i) {
    return weight(i) * (load<Doubles>(targets + i) - origin) * scale;
  };
  return fill_terms(count, terms, [=](int i) { return truncated(i, weighted); });
}

}  // namespace

constexpr ScreenKernels kScreenKernels = {
    try_every_cut, try_spaced_cuts,  try_given_cuts,
    keep_interval, quantize_weights, quantize_targets,
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::split::ScreenKernels gapforest::split::ScreenKernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kScreenKernels;
