// Compiled once for each instruction set. Nothing here may call an inline function from elsewhere,
// not even the standard library's: the linker would pick one build of it for the whole program.
#include "split/screen_kernels.hpp"

#include "simd/lanes.hpp"
#include "split/screen_scores.hpp"
#include "split/screen_sums.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is such a function.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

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

constexpr int kMaxStrips = kMaxBatch * kFewCells / kLanes;

// The cuts of a batch of columns, each of which has the same number of strips.
struct Strips {
  int count;
  const Code* codes[kMaxStrips];
  Ints cuts[kMaxStrips];
  // Gains order as their bits do, but for the negative ones, of which there is just one.
  Ints gain_bits[kMaxStrips];
  Ints right_sizes[kMaxStrips];
};

// The same spread cuts, for bytes.
struct ByteStrips {
  Squeeze squeezes[kMaxBatch];
  Ints cuts[kMaxBatch * kSpreadStrips];
};

// Scores all strips, and returns the bits of the greatest gain.
std::int32_t score_strips(const Screen& screen, const Cells& cells, Strips& strips,
                          const ByteStrips* bytes = nullptr) {
  Ints best = broadcast(bit_cast<std::int32_t>(kNoGain));
  for (int first = 0; first < strips.count; first += kTile) {
    const int n_strips = min(strips.count - first, kTile);
    Tile tile{strips.codes + first, strips.cuts + first, nullptr, nullptr};
    if (bytes != nullptr) {
      tile.byte_cuts = bytes->cuts + first;
      tile.squeezes = bytes->squeezes + (first / kSpreadStrips);
    }
    sum_tile(screen, cells, tile, n_strips);
    with_known_shape(screen, [&](const Screen& node) __attribute__((always_inline)) {
      for (std::ptrdiff_t s = 0; s < n_strips; ++s) {
        const StripScores scores = score_strip(node, node.sums + (s * kLanes));
        strips.gain_bits[first + s] = bit_cast<Ints>(scores.gains);
        strips.right_sizes[first + s] = scores.right_sizes;
        best = max(best, bit_cast<Ints>(scores.gains));
      }
    });
  }
  return reduce_max(best);
}

// Free of branches, because which strip wins cannot be predicted.
int first_strip_with(const Strips& strips, std::int32_t gain_bits) {
  int first = 0;
  for (int s = min(strips.count, kMaxStrips); s-- > 0;) {
    first = equal(strips.gain_bits[s], broadcast(gain_bits)) != 0 ? s : first;
  }
  return first;
}

Finding try_every_cut(const Screen& node, const Cells& cells, const Batch& batch,
                      ColumnSet columns) {
  const int count = cells.count;
  const int strips_a_column = (count + kLanes - 1) / kLanes;
  Strips strips;
  int n_strips = 0;
  for_each_column(columns, [&](int j) {
    const Code* codes = batch.codes[j];
    for (int first = 0; first < count; first += kLanes, ++n_strips) {
      strips.codes[n_strips] = codes;
      strips.cuts[n_strips] = load_or_first(codes, first, count) - 1;
    }
  });
  strips.count = n_strips;
  const std::int32_t best = score_strips(node, cells, strips);
  const int column = first_strip_with(strips, best) / strips_a_column;
  Ints lowest = broadcast(data::kNoCode);
  for (int s = column * strips_a_column; s < (column + 1) * strips_a_column; ++s) {
    lowest = strips.gain_bits[s] == best ? min(lowest, strips.cuts[s]) : lowest;
  }
  return {bit_cast<float>(best), ColumnList(columns).items[column], reduce_min(lowest), {0, 0}};
}

// Of a column with spread cuts, how many send more than `size` right.
int count_cuts_above(const Strips& strips, int column, Amount size) {
  int count = 0;
  for (int s = column * kSpreadStrips; s < (column + 1) * kSpreadStrips; ++s) {
    count += count_true(greater(strips.right_sizes[s], broadcast(size)));
  }
  return count;
}

Code spread_cut(const Strips& strips, std::ptrdiff_t column, int number) {
  const void* cuts = strips.cuts + (column * kSpreadStrips);
  return load<Code>(static_cast<const Code*>(cuts) + number);
}

// Where a few far rows stretch a column's range, or the limits are tight, no cut may fall near the
// middle of the node.
void find_crowds(const Screen& node, const Strips& strips, const ColumnList& columns,
                 Crowds& crowds) {
  const bool counts_rows = node.min_rows > 1;
  const Amount size = counts_rows ? node.totals[node.n_scored] : node.weight;
  const Amount margin = max(size / 5, counts_rows ? node.min_rows : node.min_weight);
  crowds.count = 0;
  for (int j = 0; j < columns.count; ++j) {
    const int n_too_low = count_cuts_above(strips, j, size - margin);
    const int n_not_too_high = count_cuts_above(strips, j, margin - 1);
    // One test, since its parts cannot be predicted where most cells are zero.
    const int above = min(max(n_too_low, 1), kSpreadCuts - 1);
    if (max(n_not_too_high - above, above - n_too_low) > 0) continue;
    const Window gap{spread_cut(strips, j, above - 1), spread_cut(strips, j, above)};
    if (gap.top - gap.floor > 1) crowds.items[crowds.count++] = {columns.items[j], gap};
  }
}

// Adds the strips of a column whose cuts lie from `low` to just below `high`.
void spread_over(const Code* codes, Code low, Code high, Spread spread, Strips& strips,
                 ByteStrips& bytes) {
  // Bytes left when `low` and `high` have one each.
  constexpr unsigned kInnerBytes = 254;
  constexpr std::int32_t kEveryByte = 0x01010101;
  const int n_inner = high - low - 1;
  const unsigned excess = spread.is_coarse ? max(n_inner - 1, 0) / kInnerBytes : 0;
  const unsigned shift = __builtin_clz(1) - __builtin_clz((2 * excess) + 1);
  const auto step = static_cast<int>(1U << shift);
  const auto top = static_cast<int>(static_cast<unsigned>(n_inner + step - 1) >> shift);
  const auto spare = static_cast<float>(max(top + 1 - kSpreadCuts, 0));
  bytes.squeezes[strips.count / kSpreadStrips] = {-low - 1 - (kMaxByte * step), shift, high};
  for (int first = 0; first < kSpreadCuts; first += kLanes, ++strips.count) {
    const Ints spread_out = to_ints(load<Floats>(spread.shares + first) * spare);
    const Ints places = min(iota() + first + spread_out, broadcast(top));
    strips.codes[strips.count] = codes;
    strips.cuts[strips.count] = min((places << shift) + low, broadcast(high - 1));
    bytes.cuts[strips.count] = (places ^ (kMaxByte + 1)) * kEveryByte;
  }
}

Finding try_spread_cuts(const Screen& node, const Cells& cells, const Batch& batch, ColumnSet set,
                        Spread spread, Crowds& crowds) {
  const ColumnList columns(set);
  Strips strips;
  ByteStrips bytes;
  strips.count = 0;
  for_each_column(set, [&](int j) {
    const Code low = max(batch.lows[j], batch.cuts[j]);
    spread_over(batch.codes[j], low, batch.highs[j], spread, strips, bytes);
  });
  const bool fits_bytes = spread.is_coarse && node.byte_run > 0;
  const std::int32_t best = score_strips(node, cells, strips, fits_bytes ? &bytes : nullptr);
  find_crowds(node, strips, columns, crowds);

  const int strip = first_strip_with(strips, best);
  const int lane = __builtin_ctz(equal(strips.gain_bits[strip], broadcast(best)));
  const int column = strip / kSpreadStrips;
  const int number = (strip % kSpreadStrips * kLanes) + lane;
  const int j = columns.items[column];
  Finding found{bit_cast<float>(best), j, spread_cut(strips, column, number), {0, 0}};
  const Code high = batch.highs[j];
  if (high - batch.lows[j] <= kSpreadCuts) return found;
  // Over empty gaps, to the first cut that moves a cell.
  const int after = count_cuts_above(strips, column, strips.right_sizes[strip][lane] - 1);
  found.doubt = {
      spread_cut(strips, column, max(number - 1, 0)),
      after < kSpreadCuts ? spread_cut(strips, column, after) : high,
  };
  return found;
}

// Calls use(plane, amounts, begin, end) with the cells that each plane sums.
template <class Use>
[[gnu::always_inline]] inline void for_each_plane(const Screen& node, const Cells& cells, Use use) {
  const int n_groups = node.n_groups;
  for (int group = 0, begin = 0; group < n_groups; begin = cells.group_ends[group++]) {
    use(group, cells.amounts, begin, cells.group_ends[group]);
  }
  for (int layer = 1; layer < node.n_layers; ++layer) {
    use(n_groups + layer - 1, cells.amounts + (layer * cells.layer_stride), 0, cells.count);
  }
}

// Sums every plane for the kWidth listed columns from `first` on, each at its one cut.
template <int kWidth>
void sum_given_cuts(const Screen& node, const Cells& cells, const Batch& batch,
                    const ColumnList& columns, const Code* all_cuts, int first) {
  const Code* codes[kWidth];
  Ints cuts[kWidth];
  for (std::ptrdiff_t j = 0; j < kWidth; ++j) {
    codes[j] = batch.codes[columns.items[first + j]];
    cuts[j] = broadcast(all_cuts[columns.items[first + j]]);
  }
  Amount* const out = node.sums + first;
  for_each_plane(node, cells, [&](int plane, const Amount* amounts, std::ptrdiff_t begin, int end) {
    constexpr int kFolded = (kWidth + 3) / 4 * 4;
    Ints sums[kFolded] = {};
    const auto add = [&](std::ptrdiff_t i, Ints lanes) {
      for (int j = 0; j < kWidth; ++j) {
        sums[j] = add_if_greater(sums[j], lanes, load(codes[j] + i), cuts[j]);
      }
    };
    for (; begin + kLanes < end; begin += kLanes) add(begin, load(amounts + begin));
    add(begin, iota() < static_cast<int>(end - begin) ? load(amounts + begin) : Ints{});
    for (int j = 0; j < kFolded; j += 4) {
      store(out + (plane * kPlaneStride) + j,
            reduce_four(sums + j, [](Ints a, Ints b) { return a + b; }));
    }
  });
}

// With one cut a column, lanes are cells while summing, and columns while scoring.
Finding try_given_cuts(const Screen& node, const Cells& cells, const Batch& batch, ColumnSet set,
                       const Code* all_cuts) {
  // Few passes, since the end of each cannot be predicted; and few repeats to fill them up.
  constexpr int kWidest = kLanes == 16 ? 6 : 4;
  const ColumnList columns(set);
  for (int first = 0; first < columns.count; first += kWidest) {
    if (columns.count - first > 4) {
      sum_given_cuts<kWidest>(node, cells, batch, columns, all_cuts, first);
    } else {
      sum_given_cuts<4>(node, cells, batch, columns, all_cuts, first);
    }
  }
  Finding found{kNoGain, 0, 0, {0, 0}};
  for (int first = 0; first < columns.count; first += kLanes) {
    const Floats gains = score_strip(node, node.sums + first).gains;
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

void narrow(const Screen& node, const Cells& cells, const Code* codes, Window window, Cells& kept,
            Code* kept_codes) {
  const Cells to = kept;
  const int n_groups = node.n_groups;
  int count = 0;
  for_each_plane(node, cells, [&](int plane, const Amount* amounts, int begin, int end) {
    const bool is_group = plane < n_groups;
    Amount* kept_amounts = to.amounts + (is_group ? 0 : (plane - n_groups + 1) * to.layer_stride);
    if (!is_group) count = 0;
    Ints above{};
    const auto take = [&](int i, Ints lanes) {
      const Mask is_kept =
          greater(lanes, broadcast(window.floor)) & ~greater(lanes, broadcast(window.top));
      above = add_if_greater(above, load(amounts + i), lanes, broadcast(window.top));
      compress_store(kept_amounts + count, load(amounts + i), is_kept);
      if (is_group) compress_store(kept_codes + count, lanes, is_kept);
      count += count_true(is_kept);
    };
    for (; begin + kLanes < end; begin += kLanes) take(begin, load(codes + begin));
    take(begin, iota() < end - begin ? load(codes + begin) : broadcast(window.floor));
    to.carried[plane] = cells.carried[plane] + reduce_sum(above);
    if (is_group) to.group_ends[plane] = count;
  });
  kept.count = count;
}

// amounts_of(i) gives the amounts of the cells from i on.
template <class AmountsOf>
Amount fill_amounts(int count, Amount* amounts, AmountsOf amounts_of) {
  Ints total{};
  for (int i = 0; i < count; i += kLanes) {
    const Ints lanes = iota() < count - i ? amounts_of(i) : Ints{};
    store(amounts + i, lanes);
    total += lanes;
  }
  return reduce_sum(total);
}

// reals_of(i) gives half a vector of numbers, from the i-th on.
template <class RealsOf>
Ints whole_parts(int first, RealsOf reals_of) {
  return to_ints(reals_of(first), reals_of(first + (kLanes / 2)));
}

Amount scale_weights(const double* weights, int count, double scale, Amount* amounts) {
  const auto scaled = [=](int i) { return load<Doubles>(weights + i) * scale; };
  return fill_amounts(count, amounts,
                      [=](int i) { return max(whole_parts(i, scaled), broadcast(1)); });
}

Amount scale_targets(const double* weights, const double* targets, int count, double origin,
                     double scale, bool weigh_last, Amount* amounts) {
  const auto weight = [=](int i) { return load<Doubles>(weights + i); };
  const auto scaled = [=](int i) { return (load<Doubles>(targets + i) - origin) * scale; };
  if (weigh_last) {
    return fill_amounts(count, amounts,
                        [=](int i) { return whole_parts(i, weight) * whole_parts(i, scaled); });
  }
  const auto weighted = [=](int i) {
    return weight(i) * (load<Doubles>(targets + i) - origin) * scale;
  };
  return fill_amounts(count, amounts, [=](int i) { return whole_parts(i, weighted); });
}

}  // namespace

constexpr ScreenKernels kScreenKernels = {
    try_every_cut, try_spread_cuts, try_given_cuts, narrow, scale_weights, scale_targets,
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::split::ScreenKernels gapforest::split::ScreenKernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kScreenKernels;
