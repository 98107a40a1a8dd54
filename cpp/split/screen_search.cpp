// The default search. A small node tries every cut. A larger one screens all its columns together,
// at a few cuts spread over the ranks that each spans in the node, and then closes in on the best
// cut of the winner.
#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

#include "split/cut_search.hpp"
#include "split/node_amounts.hpp"

namespace gapforest::split {
namespace {

using Shares = std::array<float, kSpreadCuts>;

// The upper half mirrors the lower.
constexpr Shares mirrored(const std::array<float, kSpreadCuts / 2>& lower) {
  Shares shares{};
  for (std::size_t i = 0; i < lower.size(); ++i) {
    shares[i] = lower[i];
    shares[kSpreadCuts - 1 - i] = 1 - lower[i];
  }
  return shares;
}

// Closer towards the ends, where moving a cut by a few rows changes its gain the most.
constexpr Shares kAcross = mirrored({0, 0.025F, 0.075F, 0.14F, 0.215F, 0.295F, 0.377F, 0.459F});
// For the ends alone, each about three times as far in as the one before.
constexpr Shares kEnds = mirrored({1e-5F, 4e-5F, 1.3e-4F, 4e-4F, 1.2e-3F, 3.5e-3F, 0.01F, 0.045F});

constexpr Spread kExactly{kAcross.data(), false};

Cut to_cut(const Finding& found) {
  if (found.gain == kNoGain) return {};
  return {found.gain, found.cut, found.column, found.doubt};
}

bool is_better(const Finding& found, const Finding& best) {
  return std::tie(found.gain, best.column) > std::tie(best.gain, found.column);
}

class ScreenSearch final : public CutSearch {
 public:
  explicit ScreenSearch(const Problem& problem)
      : kernels_(&simd::chosen_kernels<ScreenKernels>()),
        spanning_(problem.kernels->spanning),
        weights_are_repeats_(problem.weights_are_repeats),
        amounts_(problem),
        screen_(&amounts_.screen()) {}

  [[nodiscard]] bool takes_lists() const override { return true; }

  void start_node(const NodeStatistics& node, const ChildLimits& limits) override {
    node_ = &node;
    amounts_.start_node(node, limits);
    size_ = weights_are_repeats_ ? screen_->weight : node.node().count;
    shares_ = &kAcross;
  }

  Cut best_cut(const Batch& batch, ColumnSet columns) override {
    const ColumnSet with_several_cuts = spanning_(batch, 1);
    return best_by_cells(batch, columns, [&](const Cells& cells, ColumnSet some) {
      if ((some & with_several_cuts) == 0) {
        return kernels_->try_given_cuts(*screen_, cells, batch, some, batch.lows);
      }
      if (size_ <= kFewCells) return kernels_->try_every_cut(*screen_, cells, batch, some);
      return screen(cells, batch, some);
    });
  }

  Cut best_given_cut(const Batch& batch, ColumnSet columns) override {
    return best_by_cells(batch, columns, [&](const Cells& cells, ColumnSet some) {
      return kernels_->try_given_cuts(*screen_, cells, batch, some, batch.cuts);
    });
  }

  // In a smaller node, the usual cuts lie close enough to the ends.
  [[nodiscard]] bool may_look_again() const override {
    constexpr int kLargeNode = 1024;
    return size_ >= kLargeNode;
  }

  // Where no cut gains much more than chance, a thin pure slice at the end of a column may.
  bool looks_again(const Cut& best) override {
    // By chance, the best of many cuts removes about ten rows' worth of impurity.
    constexpr double kRowsWorth = 20;
    if (!may_look_again()) return false;
    if (best.gain * size_ >= kRowsWorth * amounts_.whole_gain(*node_)) return false;
    shares_ = &kEnds;
    return true;
  }

  Cut refine(const NodeColumn& column, Cut cut) override {
    Window window = cut.doubt;
    if (window.floor == window.top) return cut;
    const Cells* cells = &amounts_.cells_of(column);
    const Code* codes = column.codes;
    for (std::size_t round = 0;; ++round) {
      CellStore& store = near_[round % near_.size()];
      Cells& kept = store.reset(*screen_, cells->count);
      kernels_->narrow(*screen_, *cells, codes, window, kept, store.codes());
      if (kept.count == 0) return cut;
      cells = &kept;
      codes = store.codes();
      const Batch& near = alone(store.codes(), window);
      Crowds crowds{0, crowds_.data()};
      const Cut closer =
          to_cut(are_few(kept)
                     ? kernels_->try_every_cut(*screen_, kept, near, only(0))
                     : kernels_->try_spread_cuts(*screen_, kept, near, only(0), kExactly, crowds));
      if (closer.gain > cut.gain) cut = closer;
      // A doubt that hardly shrinks spans a gap in the codes, and that is a good place to cut.
      const Code width = closer.doubt.top - closer.doubt.floor;
      if (width == 0 || width > (window.top - window.floor) / 2) return cut;
      window = closer.doubt;
    }
  }

 private:
  [[nodiscard]] bool are_few(const Cells& cells) const {
    if (cells.count > kFewCells) return false;
    return !weights_are_repeats_ ||
           std::accumulate(cells.amounts, cells.amounts + cells.count, 0) <= kFewCells;
  }

  // A batch of one column, which is to be cut within `window`, and not below `least_cut`.
  const Batch& alone(Code* codes, Window window, Code least_cut = 0) {
    alone_.codes[0] = codes;
    alone_.lows[0] = window.floor;
    alone_.highs[0] = window.top;
    alone_.cuts[0] = least_cut;
    return alone_;
  }

  // Columns are searched together if they have the same cells, which a list shares with no other.
  template <class Search>
  Cut best_by_cells(const Batch& batch, ColumnSet columns, Search search) {
    Finding best{kNoGain, 0, 0, {0, 0}};
    const ColumnSet full = columns & ~batch.lists;
    if (full != 0) best = search(amounts_.cells(), full);
    for_each_column(columns & batch.lists, [&](int j) {
      const Finding found = search(amounts_.cells_of(batch[j]), only(j));
      if (is_better(found, best)) best = found;
    });
    return to_cut(best);
  }

  Finding screen(const Cells& cells, const Batch& batch, ColumnSet columns) {
    Crowds crowds{0, crowds_.data()};
    const bool is_first_look = shares_ == &kAcross;
    // Only the weights of classes are small enough for bytes.
    const Spread spread{shares_->data(), is_first_look && screen_->n_groups > 1};
    Finding best = kernels_->try_spread_cuts(*screen_, cells, batch, columns, spread, crowds);
    if (!is_first_look) return best;
    for (Crowd& crowd : Span<Crowd>{crowds.items, static_cast<std::size_t>(crowds.count)}) {
      const int j = crowd.column;
      for (Crowds within{1, &crowd}; within.count > 0;) {
        const Batch& closer = alone(batch.codes[j], crowd.gap, batch.cuts[j]);
        Finding found =
            kernels_->try_spread_cuts(*screen_, cells, closer, only(0), kExactly, within);
        found.column = j;
        if (is_better(found, best)) best = found;
      }
    }
    return best;
  }

  Batch alone_{};
  const ScreenKernels* kernels_;
  decltype(Kernels::spanning) spanning_;
  bool weights_are_repeats_;
  NodeAmounts amounts_;
  const Screen* screen_;
  const NodeStatistics* node_ = nullptr;
  // In rows, counting repeats.
  int size_ = 0;
  const Shares* shares_ = &kAcross;
  std::array<Crowd, kMaxBatch> crowds_{};
  std::array<CellStore, 2> near_;
};

}  // namespace

bool screens(const Problem& problem) {
  const GrowOptions& options = problem.options;
  bool has_kernel = false;
  switch (options.criterion) {
    case Criterion::gini:
    case Criterion::entropy:
      has_kernel = problem.is_grouped();
      break;
    case Criterion::squared_error:
      has_kernel = true;
      break;
    case Criterion::absolute_error:
    case Criterion::poisson:
      break;
  }
  // Rounded weights could not honour a limit on weight exactly.
  const bool keeps_limits = options.min_weight_fraction_leaf == 0 || problem.has_whole_weights;
  return has_kernel && keeps_limits && options.monotonic.empty() &&
         options.splitter != Splitter::exact;
}

std::unique_ptr<CutSearch> make_screen_search(const Problem& problem) {
  return std::make_unique<ScreenSearch>(problem);
}

}  // namespace gapforest::split
