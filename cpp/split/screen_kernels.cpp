// Compiled once for each instruction set. Nothing here may call an inline function from elsewhere,
// not even the standard library's: the linker would pick one build of it for the whole program.
#include "split/screen_kernels.hpp"

#include "base/lanes.hpp"
#include "split/screen_scores.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is such a function.
namespace gapforest::GAPFOREST_KERNEL_ISA {
namespace {

// The strips that share one pass over the cells: as many as the registers hold.
constexpr int kTile = kLanes == 16 ? 6 : 4;
static_assert(std::ptrdiff_t{kTile} * kLanes <= kPlaneStride);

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

// Sums kPlanes planes, from `plane` on, for kStrips strips. Their amounts lie in successive layers.
template <int kStrips, int kPlanes>
[[gnu::always_inline]] inline void sum_planes(const Cells& cells, const Amount* amounts,
                                              std::ptrdiff_t begin, std::ptrdiff_t end, int plane,
                                              const Code* const* codes, const Ints* cuts,
                                              Amount* out) {
  Ints sums[kPlanes][kStrips];
  for (int p = 0; p < kPlanes; ++p) {
    for (Ints& sum : sums[p]) sum = repeat(cells.carried[plane + p]);
  }
  for (std::ptrdiff_t i = begin; i < end; ++i) {
#pragma GCC unroll 8
    for (int s = 0; s < kStrips; ++s) {
      for (int p = 0; p < kPlanes; ++p) {
        const Ints amount = repeat(amounts[(p * cells.layer_stride) + i]);
        sums[p][s] = add_if_greater(sums[p][s], amount, repeat(codes[s][i]), cuts[s]);
      }
    }
  }
  for (int p = 0; p < kPlanes; ++p) {
    for (std::ptrdiff_t s = 0; s < kStrips; ++s) {
      store(out + ((plane + p) * kPlaneStride) + (s * kLanes), sums[p][s]);
    }
  }
}

// Sums every plane for `n_strips` strips, which are at most kStrips.
template <int kStrips = kTile>
void sum_tile(const Screen& node, const Cells& some, const Strips& strips, int first,
              int n_strips) {
  if constexpr (kStrips > 1) {
    if (n_strips < kStrips) return sum_tile<kStrips - 1>(node, some, strips, first, n_strips);
  }
  // Copies, which no store can change, stay in registers.
  const Cells cells = some;
  Amount* const out = node.sums;
  const int n_groups = node.n_groups;
  const Code* codes[kStrips];
  Ints cuts[kStrips];
  for (int s = 0; s < kStrips; ++s) {
    codes[s] = strips.codes[first + s];
    cuts[s] = strips.cuts[first + s];
  }
  int layer = 1;
  if (n_groups == 1) {
    // In regression, the weights and the first target share their comparisons.
    sum_planes<kStrips, 2>(cells, cells.amounts, 0, cells.count, 0, codes, cuts, out);
    ++layer;
  } else {
    for (int group = 0, begin = 0; group < n_groups; begin = cells.group_ends[group++]) {
      sum_planes<kStrips, 1>(cells, cells.amounts, begin, cells.group_ends[group], group, codes,
                             cuts, out);
    }
  }
  for (; layer < node.n_layers; ++layer) {
    sum_planes<kStrips, 1>(cells, cells.amounts + (layer * cells.layer_stride), 0, cells.count,
                           n_groups + layer - 1, codes, cuts, out);
  }
}

// Scores all strips, and returns the bits of the greatest gain.
std::int32_t score_strips(const Screen& screen, const Cells& cells, Strips& strips) {
  const Screen node = screen;
  Ints best = repeat(same_bits<std::int32_t>(kNoGain));
  for (int first = 0; first < strips.count; first += kTile) {
    const int n_strips = least(strips.count - first, kTile);
    sum_tile(screen, cells, strips, first, n_strips);
    for (std::ptrdiff_t s = 0; s < n_strips; ++s) {
      const StripScores scores = score_strip(node, node.sums + (s * kLanes));
      strips.gain_bits[first + s] = same_bits<Ints>(scores.gains);
      strips.right_sizes[first + s] = scores.right_sizes;
      best = greatest(best, same_bits<Ints>(scores.gains));
    }
  }
  return greatest_of(best);
}

// Free of branches, because which strip wins cannot be predicted.
int first_strip_with(const Strips& strips, std::int32_t gain_bits) {
  int first = 0;
  for (int s = least(strips.count, kMaxStrips); s-- > 0;) {
    first = equal(strips.gain_bits[s], repeat(gain_bits)) != 0 ? s : first;
  }
  return first;
}

Finding try_every_cut(const Screen& node, const Cells& cells, const NodeColumn* columns,
                      int n_columns) {
  const int strips_a_column = (cells.count + kLanes - 1) / kLanes;
  Strips strips;
  strips.count = 0;
  for (int j = 0; j < n_columns; ++j) {
    for (int first = 0; first < cells.count; first += kLanes) {
      strips.codes[strips.count] = columns[j].codes;
      strips.cuts[strips.count++] = load_or_first(columns[j].codes, first, cells.count) - 1;
    }
  }
  const std::int32_t best = score_strips(node, cells, strips);
  const int column = first_strip_with(strips, best) / strips_a_column;
  Ints lowest = repeat(kNoCode);
  for (int s = column * strips_a_column; s < (column + 1) * strips_a_column; ++s) {
    lowest = strips.gain_bits[s] == best ? least(lowest, strips.cuts[s]) : lowest;
  }
  return {same_bits<float>(best), column, least_of(lowest), {0, 0}};
}

constexpr int kSpreadStrips = kSpreadCuts / kLanes;

// Of a column with spread cuts, how many send more than `size` right.
int count_cuts_above(const Strips& strips, int column, Amount size) {
  int count = 0;
  for (int s = column * kSpreadStrips; s < (column + 1) * kSpreadStrips; ++s) {
    count += count_lanes(greater(strips.right_sizes[s], repeat(size)));
  }
  return count;
}

Code spread_cut(const Strips& strips, std::ptrdiff_t column, int number) {
  const void* cuts = strips.cuts + (column * kSpreadStrips);
  return load<Code>(static_cast<const Code*>(cuts) + number);
}

// Where a few far rows stretch a column's range, or the limits are tight, no cut may fall near the
// middle of the node.
void find_crowds(const Screen& node, const Strips& strips, int n_columns, Crowds& crowds) {
  const bool counts_rows = node.min_rows > 1;
  const Amount size = counts_rows ? node.totals[node.n_scored] : node.weight;
  const Amount margin = greatest(size / 5, counts_rows ? node.min_rows : node.min_weight);
  crowds.count = 0;
  for (int j = 0; j < n_columns; ++j) {
    const int n_too_low = count_cuts_above(strips, j, size - margin);
    const int n_not_too_high = count_cuts_above(strips, j, margin - 1);
    // One test, since its parts cannot be predicted where most cells are zero.
    const int above = least(greatest(n_too_low, 1), kSpreadCuts - 1);
    if (greatest(n_not_too_high - above, above - n_too_low) > 0) continue;
    const Window gap{spread_cut(strips, j, above - 1), spread_cut(strips, j, above)};
    if (gap.top - gap.floor > 1) crowds.items[crowds.count++] = {j, gap};
  }
}

Finding try_spread_cuts(const Screen& node, const Cells& cells, const NodeColumn* columns,
                        int n_columns, const float* shares, Crowds& crowds) {
  Strips strips;
  strips.count = 0;
  for (int j = 0; j < n_columns; ++j) {
    const Code low = greatest(columns[j].range.low, columns[j].cut);
    const Code high = columns[j].range.high;
    const auto spare = static_cast<float>(greatest(high - low - kSpreadCuts, 0));
    for (int part = 0; part < kSpreadStrips; ++part) {
      const int first = part * kLanes;
      const Ints offsets = lane_numbers() + first + to_ints(load<Floats>(shares + first) * spare);
      strips.codes[strips.count] = columns[j].codes;
      strips.cuts[strips.count++] = least(offsets + low, repeat(high - 1));
    }
  }
  const std::int32_t best = score_strips(node, cells, strips);
  find_crowds(node, strips, n_columns, crowds);

  const int strip = first_strip_with(strips, best);
  const int lane = __builtin_ctz(equal(strips.gain_bits[strip], repeat(best)));
  const int column = strip / kSpreadStrips;
  const int number = (strip % kSpreadStrips * kLanes) + lane;
  Finding found{same_bits<float>(best), column, spread_cut(strips, column, number), {0, 0}};
  const auto [low, high] = columns[column].range;
  if (high - low <= kSpreadCuts) return found;
  // Over empty gaps, to the first cut that moves a cell.
  const int after = count_cuts_above(strips, column, strips.right_sizes[strip][lane] - 1);
  found.doubt = {
      spread_cut(strips, column, greatest(number - 1, 0)),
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

// With one cut a column, lanes are cells while summing, and columns while scoring.
Finding try_given_cuts(const Screen& node, const Cells& cells, const NodeColumn* columns,
                       int n_columns) {
  Amount* const out = node.sums;
  for_each_plane(node, cells, [&](int plane, const Amount* amounts, int begin, int end) {
    const int last = begin + (greatest(end - begin - 1, 0) / kLanes * kLanes);
    const Ints last_amounts = lane_numbers() < end - last ? load(amounts + last) : Ints{};
    for (int j = 0; j < n_columns; ++j) {
      const Code* codes = columns[j].codes;
      const Ints cut = repeat(columns[j].cut);
      Ints sums = add_if_greater(Ints{}, last_amounts, load(codes + last), cut);
      for (int i = begin; i < last; i += kLanes) {
        sums = add_if_greater(sums, load(amounts + i), load(codes + i), cut);
      }
      out[(plane * kPlaneStride) + j] = sum_of(sums);
    }
  });
  Finding found{kNoGain, 0, 0, {0, 0}};
  for (int first = 0; first < n_columns; first += kLanes) {
    const Floats gains = score_strip(node, out + first).gains;
    const Ints bits =
        same_bits<Ints>(lane_numbers() < n_columns - first ? gains : Floats{} + kNoGain);
    const std::int32_t best = greatest_of(bits);
    const int column = first + __builtin_ctz(equal(bits, repeat(best)));
    found.column = same_bits<float>(best) > found.gain ? column : found.column;
    found.gain = greatest(found.gain, same_bits<float>(best));
  }
  found.cut = columns[found.column].cut;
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
          greater(lanes, repeat(window.floor)) & ~greater(lanes, repeat(window.top));
      above = add_if_greater(above, load(amounts + i), lanes, repeat(window.top));
      compress(kept_amounts + count, load(amounts + i), is_kept);
      if (is_group) compress(kept_codes + count, lanes, is_kept);
      count += count_lanes(is_kept);
    };
    for (; begin + kLanes < end; begin += kLanes) take(begin, load(codes + begin));
    take(begin, lane_numbers() < end - begin ? load(codes + begin) : repeat(window.floor));
    to.carried[plane] = cells.carried[plane] + sum_of(above);
    if (is_group) to.group_ends[plane] = count;
  });
  kept.count = count;
}

// amounts_of(i) gives the amounts of the cells from i on.
template <class AmountsOf>
Amount fill_amounts(int count, Amount* amounts, AmountsOf amounts_of) {
  Ints total{};
  for (int i = 0; i < count; i += kLanes) {
    const Ints lanes = lane_numbers() < count - i ? amounts_of(i) : Ints{};
    store(amounts + i, lanes);
    total += lanes;
  }
  return sum_of(total);
}

// reals_of(i) gives half a vector of numbers, from the i-th on.
template <class RealsOf>
Ints whole_parts(int first, RealsOf reals_of) {
  return to_ints(reals_of(first), reals_of(first + (kLanes / 2)));
}

Amount scale_weights(const double* weights, int count, double scale, Amount* amounts) {
  const auto scaled = [=](int i) { return load<Doubles>(weights + i) * scale; };
  return fill_amounts(count, amounts,
                      [=](int i) { return greatest(whole_parts(i, scaled), repeat(1)); });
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

}  // namespace gapforest::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::ScreenKernels gapforest::ScreenKernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kScreenKernels;
