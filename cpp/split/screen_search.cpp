// The default search. A small node tries every cut. A larger one screens all its columns together,
// at a few cuts spread over the ranks that each spans in the node, and then closes in on the best
// cut of the winner.
#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

#include "split/cut_search.hpp"
#include "split/node_amounts.hpp"

namespace gapforest {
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

Cut to_cut(const Finding& found, std::size_t first_column = 0) {
  if (found.gain == kNoGain) return {};
  return {found.gain, found.cut, static_cast<int>(first_column) + found.column, found.doubt};
}

class ScreenSearch final : public CutSearch {
 public:
  explicit ScreenSearch(const Problem& problem)
      : kernels_(&chosen_kernels<ScreenKernels>()),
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

  Cut best_cut(Span<const NodeColumn> columns) override {
    return best_of_runs(columns, [&](const Cells& cells, const NodeColumn* run, int count) {
      const auto has_one_cut = [](const NodeColumn& column) {
        return column.range.high - column.range.low == 1;
      };
      if (std::all_of(run, run + count, has_one_cut)) return try_only_cuts(cells, run, count);
      if (size_ <= kFewCells) return kernels_->try_every_cut(*screen_, cells, run, count);
      return screen(cells, run, count);
    });
  }

  Cut best_given_cut(Span<const NodeColumn> columns) override {
    return best_of_runs(columns, [&](const Cells& cells, const NodeColumn* run, int count) {
      return kernels_->try_given_cuts(*screen_, cells, run, count);
    });
  }

  // Where no cut gains much more than chance, a thin pure slice at the end of a column may.
  bool looks_again(const Cut& best) override {
    // In a smaller node, the usual cuts lie close enough to the ends.
    constexpr int kLargeNode = 1024;
    // By chance, the best of many cuts removes about ten rows' worth of impurity.
    constexpr double kRowsWorth = 20;
    if (size_ < kLargeNode) return false;
    if (best.gain * size_ >= kRowsWorth * amounts_.whole_gain(*node_)) return false;
    shares_ = &kEnds;
    return true;
  }

  Cut refine(const NodeColumn& column, Cut cut) override {
    Window window = cut.doubt;
    if (window.floor == window.top) return cut;
    const Cells* cells = &amounts_.cells_of(column);
    NodeColumn near = column;
    for (std::size_t round = 0;; ++round) {
      CellStore& store = near_[round % near_.size()];
      Cells& kept = store.reset(*screen_, cells->count);
      kernels_->narrow(*screen_, *cells, near.codes, window, kept, store.codes());
      if (kept.count == 0) return cut;
      cells = &kept;
      near.codes = store.codes();
      near.range = {window.floor, window.top};

      Crowds crowds{0, crowds_.data()};
      const Cut closer = to_cut(are_few(kept) ? kernels_->try_every_cut(*screen_, kept, &near, 1)
                                              : kernels_->try_spread_cuts(*screen_, kept, &near, 1,
                                                                          kAcross.data(), crowds));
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

  // Columns are searched together if they have the same cells, which a list shares with no other.
  template <class Search>
  Cut best_of_runs(Span<const NodeColumn> columns, Search search) {
    Cut best;
    for (std::size_t first = 0, last = 0; first < columns.size; first = last) {
      while (last < columns.size && columns[last].places == nullptr) ++last;
      last = std::max(last, first + 1);
      const Cells& cells = amounts_.cells_of(columns[first]);
      const Finding found = search(cells, &columns[first], static_cast<int>(last - first));
      if (found.gain > best.gain) best = to_cut(found, first);
    }
    return best;
  }

  // For columns of two values, such as one-hot ones.
  Finding try_only_cuts(const Cells& cells, const NodeColumn* columns, int count) {
    for (int j = 0; j < count; ++j) {
      with_cuts_[j].codes = columns[j].codes;
      with_cuts_[j].cut = columns[j].range.low;
    }
    return kernels_->try_given_cuts(*screen_, cells, with_cuts_.data(), count);
  }

  Finding screen(const Cells& cells, const NodeColumn* columns, int count) {
    Crowds crowds{0, crowds_.data()};
    Finding best =
        kernels_->try_spread_cuts(*screen_, cells, columns, count, shares_->data(), crowds);
    if (shares_ != &kAcross) return best;
    for (Crowd& crowd : Span<Crowd>{crowds.items, static_cast<std::size_t>(crowds.count)}) {
      const int index = crowd.column;
      NodeColumn closer = columns[index];
      for (Crowds within{1, &crowd}; within.count > 0;) {
        closer.range = {crowd.gap.floor, crowd.gap.top};
        const Finding found =
            kernels_->try_spread_cuts(*screen_, cells, &closer, 1, kAcross.data(), within);
        if (std::tie(found.gain, best.column) <= std::tie(best.gain, index)) continue;
        best = found;
        best.column = index;
      }
    }
    return best;
  }

  const ScreenKernels* kernels_;
  bool weights_are_repeats_;
  NodeAmounts amounts_;
  const Screen* screen_;
  const NodeStatistics* node_ = nullptr;
  // In rows, counting repeats.
  int size_ = 0;
  const Shares* shares_ = &kAcross;
  std::array<Crowd, kMaxBatch> crowds_{};
  std::array<NodeColumn, kMaxBatch> with_cuts_{};
  std::array<CellStore, 2> near_;
};

}  // namespace

bool can_screen(const Problem& problem) {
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
  return has_kernel && keeps_limits && options.monotonic.empty();
}

std::unique_ptr<CutSearch> make_screen_search(const Problem& problem) {
  return std::make_unique<ScreenSearch>(problem);
}

}  // namespace gapforest
