// Compiled once for each instruction set: see simd/dispatch.hpp for what it may call.
// kernels.hpp has the method and the terms. Each search lays out its cuts, sums the right side of
// each (sums.hpp), scores them as the screen does, and picks the best lane.
#include "split/panel/kernels.hpp"

#include "base/prefetch.hpp"
#include "simd/lanes.hpp"
#include "split/panel/fill.hpp"
#include "split/panel/sums.hpp"
#include "split/screen/scores.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA::panel {
namespace {

// Where the spaced cuts lie, in 256ths of a lane's range. Up to a range of 8, kAcross is every cut.
constexpr std::uint16_t kAcross[kPanelCuts] = {12, 48, 82, 114, 144, 176, 210, 244};
constexpr std::uint16_t kAtEnds[kPanelCuts] = {0, 3, 7, 26, 230, 249, 253, 255};

template <class Cell>
StripRows<Cell> rows_of(Strip strip, const PanelNode& node, const Batch& batch) {
  return {static_cast<const Cell*>(strip.cells), node.numbers, batch.n_columns};
}

// Calls use(rows), with rows of the strip's type of cell.
template <class Use>
[[gnu::always_inline]] inline void visit(Strip strip, const PanelNode& node, const Batch& batch,
                                         Use use) {
  if (strip.cell_width == 1) return use(rows_of<std::uint8_t>(strip, node, batch));
  use(rows_of<std::uint16_t>(strip, node, batch));
}

// Whether each lane from `first` on is in `set`, as a vector comparison gives it.
Ints in_set(ColumnSet set, int first) {
  return (broadcast(static_cast<std::int32_t>(set >> static_cast<unsigned>(first))) &
          generate([](unsigned lane) { return static_cast<int>(1U << lane); })) != 0;
}

// The least and the greatest of cell - kLess in each lane, where the subtraction wraps.
template <int kLess, class Cell>
void find_extremes(StripRows<Cell> rows, int count, Code* lows, Code* highs) {
  constexpr int kCells = sizeof(Vec<Cell>) / sizeof(Cell);
  constexpr int kStep = kCells < kStripWidth ? kCells : kStripWidth;
  using Cells = Vec<Cell, kStep>;
  Cells low[kStripWidth / kStep];
  Cells high[kStripWidth / kStep];
  for (int v = 0; v < kStripWidth / kStep; ++v) {
    low[v] = high[v] = load<Cells>(rows[0] + (v * kStep)) - kLess;
  }
  for (int i = 0; i < count; ++i) {
    // Past the end of the node lie the rows that are searched next.
    prefetch_line(rows[i + kPadding]);
    for (int v = 0; v < kStripWidth / kStep; ++v) {
      const Cells cells = load<Cells>(rows[i] + (v * kStep)) - kLess;
      low[v] = min(low[v], cells);
      high[v] = max(high[v], cells);
    }
  }
  for (int lane = 0; lane < kStripWidth; lane += kLanes) {
    store(lows + lane, load_widened(reinterpret_cast<const Cell*>(low) + lane));
    store(highs + lane, load_widened(reinterpret_cast<const Cell*>(high) + lane));
  }
}

void find_ranges(Strip strip, const PanelNode& node, Batch& batch) {
  visit(strip, node, batch,
        [&](auto rows) { find_extremes<0>(rows, node.rows->count, batch.lows, batch.highs); });
}

// Subtracting 1 turns NaN from the least cell into the greatest.
void skip_missing(Strip strip, const PanelNode& node, ColumnSet missing, Batch& batch) {
  Code lows[kStripWidth];
  Code highs[kStripWidth];
  visit(strip, node, batch,
        [&](auto rows) { find_extremes<1>(rows, node.rows->count, lows, highs); });
  for (int lane = 0; lane < kStripWidth; lane += kLanes) {
    store(batch.lows + lane,
          in_set(missing, lane) ? load(lows + lane) + 1 : load(batch.lows + lane));
  }
}

using Cuts = std::uint8_t[kPanelCuts][kStripWidth];

// The scores of up to kPanelCuts cuts in each lane.
struct Scores {
  alignas(Ints) float gains[kPanelCuts][kStripWidth];
  // As in CutScores.
  alignas(Ints) FixedPoint right_sizes[kPanelCuts][kStripWidth];
};

// By lane, the greatest gain so far.
class Scoreboard {
 public:
  Scoreboard(const PanelNode& node, const Batch& batch)
      : node_(node.node), n_lanes_(batch.n_columns) {
    for (Floats& gains : gains_) gains = Floats{} + kNoGain;
  }

  // Writes `scores` from the sums of `n_cuts` cuts. Only those in `lanes` count on the board.
  [[gnu::noinline]] void add(const FixedPoint* sums, int n_cuts, ColumnSet lanes, Scores& scores) {
    specialize(*node_, [&](const QuantizedNode& node) __attribute__((always_inline)) {
      for (int lane = 0; lane < n_lanes_; lane += kLanes) {
        Floats best = gains_[lane / kLanes];
        for (std::ptrdiff_t cut = 0; cut < n_cuts; ++cut) {
          const CutScores some = score_cuts<kPanelStride>(node, sums + (cut * kStripWidth) + lane);
          store(&scores.gains[cut][lane], some.gains);
          store(&scores.right_sizes[cut][lane], some.right_sizes);
          best = max(best, some.gains);
        }
        gains_[lane / kLanes] = in_set(lanes, lane) ? best : gains_[lane / kLanes];
      }
    });
  }

  // Gains of zero or more compare as their bits do, and kNoGain is below them all.
  [[nodiscard]] BestLane best(Strip strip) const {
    Floats highest = gains_[0];
    for (const Floats gains : gains_) highest = max(highest, gains);
    const std::int32_t bits = reduce_max(bit_cast<Ints>(highest));
    ColumnSet tied = 0;
    for (unsigned lane = 0; lane < kStripWidth; lane += kLanes) {
      tied |= equal(bit_cast<Ints>(gains_[lane / kLanes]), broadcast(bits)) << lane;
    }
    int first = __builtin_ctz(tied);
    if (strip.places != nullptr) {
      for_each_column(
          tied, [&](int lane) { first = strip.places[lane] < strip.places[first] ? lane : first; });
    }
    return {bit_cast<float>(bits), first, 0, {0, 0}, 0};
  }

 private:
  const QuantizedNode* node_;
  int n_lanes_;
  Floats gains_[kStripWidth / kLanes];
};

// After the sums of the cuts, those of a cut at cell 0: the rows that are not NaN.
FixedPoint* present_sums(const PanelNode& node) {
  return node.sums + (std::ptrdiff_t{kPanelCuts} * kStripWidth);
}

// The sums of `n_cuts` cuts have NaN on the left. This moves it to the right, in `lanes`. If
// responses are rounded, they are so in both sums, or a small left side would get all the errors.
template <class Cell>
void move_missing_right(StripRows<Cell> rows, const PanelNode& panel_node, int n_cuts,
                        ColumnSet lanes) {
  Cell zeros[kStripWidth];
  std::memset(zeros, 0, sizeof zeros);
  const QuantizedNode& node = *panel_node.node;
  FixedPoint* present = present_sums(panel_node);
  sum_channels<1>(rows, panel_node, zeros, present);
  for (std::ptrdiff_t channel = 0; channel < node.n_classes + node.n_arrays - 1; ++channel) {
    const FixedPoint total =
        node.n_classes == 1 && channel == 0 ? node.weight : node.totals[channel];
    for (int lane = 0; lane < rows.n_lanes; lane += kLanes) {
      const std::ptrdiff_t first = (channel * kPanelStride) + lane;
      const Ints moved = (total - load(present + first)) & in_set(lanes, lane);
      for (std::ptrdiff_t cut = 0; cut < n_cuts; ++cut) {
        FixedPoint* target = panel_node.sums + first + (cut * kStripWidth);
        store(target, load(target) + moved);
      }
    }
  }
}

// Follows the scoring of cuts that sent NaN left: scores them with NaN on the right, and NaN alone.
void try_missing(StripRows<std::uint8_t> rows, const PanelNode& node, int n_cuts, ColumnSet missing,
                 Scoreboard& board) {
  move_missing_right(rows, node, n_cuts, missing);
  Scores ignored;
  board.add(present_sums(node), 1, missing, ignored);
  board.add(node.sums, n_cuts, missing, ignored);
}

// The lanes where no cut leaves a fifth of the node, and what the limits demand, on both sides,
// although one that was not tried might. `cuts` rise.
ColumnSet dense_lanes(const QuantizedNode& node, const Batch& batch, const Cuts& cuts,
                      const Scores& scores) {
  const bool counts_rows = node.min_rows > 1;
  const FixedPoint size = counts_rows ? node.totals[node.n_scored] : node.weight;
  const Ints margin = broadcast(max(size / 5, counts_rows ? node.min_rows : node.min_weight));
  ColumnSet dense = 0;
  for (int lane = 0; lane < batch.n_columns; lane += kLanes) {
    // The middle rows have cells above `floor`, and up to `top`.
    Ints floor = load(batch.lows + lane) - 1;
    Ints top = load(batch.highs + lane);
    Ints balance{};
    for (int cut = 0; cut < kPanelCuts; ++cut) {
      const Ints right = load(scores.right_sizes[cut] + lane);
      floor = right > size - margin ? load_widened(cuts[cut] + lane) : floor;
      top = right < margin ? min(top, load_widened(cuts[cut] + lane)) : top;
      balance = max(balance, min(right, size - right));
    }
    dense |= (greater(margin, balance) & greater(top, floor + 1)) << static_cast<unsigned>(lane);
  }
  return dense;
}

// Sets cuts[c][lane] = low + (high - low) * fractions[c] / 256. Bytes cannot be multiplied, so each
// 16 bits take two lanes, one after the other.
void space_cuts(const Batch& batch, const std::uint16_t* fractions, Cuts& cuts) {
  constexpr int kStep = kVectorBytes < kStripWidth ? kVectorBytes : kStripWidth;
  using Cells = Vec<std::uint8_t, kStep>;
  using Pairs = Vec<std::uint16_t, kStep / 2>;
  std::uint8_t lows[kStripWidth];
  std::uint8_t spans[kStripWidth];
  for (int lane = 0; lane < kStripWidth; ++lane) {
    lows[lane] = batch.lows[lane];
    spans[lane] = batch.highs[lane] - batch.lows[lane];
  }
  for (int lane = 0; lane < kStripWidth; lane += kStep) {
    const auto low = load<Cells>(lows + lane);
    const auto span = load<Pairs>(spans + lane);
#pragma GCC unroll 8
    for (int cut = 0; cut < kPanelCuts; ++cut) {
      const Pairs even = ((span & 0xff) * fractions[cut]) >> 8;
      const Pairs odd = ((span >> 8) * fractions[cut]) & 0xff00;
      store(cuts[cut] + lane, low + bit_cast<Cells>(even | odd));
    }
    // A column that is mostly zero has that in cell 0, or in cell 1 after NaN. It is set apart.
    store(cuts[0] + lane, low <= 1 ? low : load<Cells>(cuts[0] + lane));
  }
}

BestLane try_spaced_cuts(Strip strip, const PanelNode& node, const Batch& batch, ColumnSet lanes,
                         ColumnSet missing) {
  alignas(Ints) Cuts cuts;
  space_cuts(batch, node.looks_at_ends ? kAtEnds : kAcross, cuts);
  const auto rows = rows_of<std::uint8_t>(strip, node, batch);
  Scoreboard board(node, batch);
  Scores scores;
  sum_channels<kPanelCuts>(rows, node, cuts[0], node.sums);
  board.add(node.sums, kPanelCuts, lanes, scores);
  if (missing != 0) try_missing(rows, node, kPanelCuts, missing, board);

  BestLane best = board.best(strip);
  const int lane = best.lane;
  int number = 0;
  for (int cut = kPanelCuts; cut-- > 0;)
    number = scores.gains[cut][lane] == best.gain ? cut : number;
  // From the cut before the best, to the first after it that divides the rows differently.
  int after = 0;
  for (const auto& sizes : scores.right_sizes) {
    after += static_cast<int>(sizes[lane] >= scores.right_sizes[number][lane]);
  }
  best.cut = cuts[number][lane];
  best.unsearched = {
      number > 0 ? cuts[number - 1][lane] : batch.lows[lane],
      after < kPanelCuts ? cuts[after][lane] : batch.highs[lane],
  };
  if (node.wants_dense) best.dense = dense_lanes(*node.node, batch, cuts, scores) & lanes;
  return best;
}

BestLane try_every_cut(Strip strip, const PanelNode& node, const Batch& batch, ColumnSet lanes,
                       ColumnSet missing) {
  const auto rows = rows_of<std::uint8_t>(strip, node, batch);
  const int count = node.rows->count;
  alignas(Ints) Cuts cuts;
  for (int cut = 0; cut < kPanelCuts; ++cut) {
    std::memcpy(cuts[cut], rows[min(cut, count - 1)], kStripWidth);
  }
  Scoreboard board(node, batch);
  Scores scores;
  sum_channels<kPanelCuts>(rows, node, cuts[0], node.sums);
  board.add(node.sums, count, lanes, scores);
  // Moving NaN to the right of a cut at NaN itself leaves no row on the left, which is not allowed.
  if (missing != 0) try_missing(rows, node, count, missing, board);

  // The cuts are in the order of the rows, so the lowest of the best must be looked for.
  BestLane best = board.best(strip);
  best.cut = data::kNoCode;
  for (int cut = 0; cut < count; ++cut) {
    const bool is_best = scores.gains[cut][best.lane] == best.gain;
    best.cut = min(best.cut, is_best ? Code{cuts[cut][best.lane]} : data::kNoCode);
  }
  return best;
}

BestLane try_given_cuts(Strip strip, const PanelNode& shared, const Batch& batch, ColumnSet lanes,
                        ColumnSet missing_right) {
  PanelNode node = shared;
  node.rounds_responses = false;
  visit(strip, node, batch, [&](auto rows) {
    std::decay_t<decltype(*rows.cells)> cuts[kStripWidth];
    for (int lane = 0; lane < kStripWidth; ++lane) cuts[lane] = batch.cuts[lane];
    sum_channels<1>(rows, node, cuts, node.sums);
    if (missing_right != 0) move_missing_right(rows, node, 1, missing_right);
  });
  Scoreboard board(node, batch);
  Scores ignored;
  board.add(node.sums, 1, lanes, ignored);
  BestLane best = board.best(strip);
  best.cut = batch.cuts[best.lane];
  return best;
}

}  // namespace

constexpr PanelKernels kKernels = {
    fill, find_ranges, skip_missing, try_spaced_cuts, try_every_cut, try_given_cuts,
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA::panel
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::split::PanelKernels gapforest::split::PanelKernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::panel::kKernels;
