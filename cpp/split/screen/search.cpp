// The default search: a coarse screen of all columns, and then a fine search of the winner alone.
// kernels.hpp explains how cuts are scored. This file decides which cuts are tried:
//
//   1. A node of at most kFewRows rows tries every cut.
//   2. A larger one tries kScreenCuts cuts of each column, spaced over its range in the node.
//   3. If the middle of the node's rows lies between two neighbouring cuts, as when outliers
//      stretch the range, that dense interval is screened in the same way.
//   4. If no cut of a large node gains much more than chance, a second look screens the two ends of
//      every column. A thin pure slice may lie there, or half a wave of a signal with many cycles,
//      which all other cuts average away.
//   5. The winner is refined. Only the rows between the two cuts next to it are kept, and these are
//      searched as in 1 or 2, again and again, until no cut there is untried.
#include "split/screen/search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>

#include "base/code_path.hpp"
#include "split/kernels.hpp"
#include "split/screen/quantized_targets.hpp"

namespace gapforest::split {
namespace {

const CodePath kScreenPath("split.screen");
const CodePath kDenseIntervalPath("split.screen.dense_interval");
const CodePath kSecondLookPath("split.screen.second_look");

// Where the cuts lie, as fractions of a column's range.
using Fractions = std::array<float, kScreenCuts>;

// The upper half mirrors the lower.
constexpr Fractions mirrored(const std::array<float, kScreenCuts / 2>& lower) {
  Fractions fractions{};
  for (std::size_t i = 0; i < lower.size(); ++i) {
    fractions[i] = lower[i];
    fractions[kScreenCuts - 1 - i] = 1 - lower[i];
  }
  return fractions;
}

// Closer together towards the ends, where moving a cut by a few rows changes its gain the most.
constexpr Fractions kAcross = mirrored({0, 0.025F, 0.075F, 0.14F, 0.215F, 0.295F, 0.377F, 0.459F});

constexpr CutSpacing kFineSpacing{kAcross.data(), false};

// A smaller node gets no second look, since its first cuts lie close enough to the ends.
constexpr int kLargeNode = 1024;

// The share of a column's range that a second look searches at each end.
constexpr float kEndShare = 1.F / 16;

// Cuts for the low end of a column, of about `n_rows` rows: a geometric series, from a few rows to
// all. A slice's gain depends on the ratio by which a cut misses it, whatever its thickness.
Fractions geometric(float n_rows) {
  constexpr float kThinnest = 3;
  float ratio = kThinnest / n_rows;
  // Unlike pow, square roots round alike on every machine.
  for (int root = 1; root < kScreenCuts; root *= 2) ratio = std::sqrt(ratio);
  Fractions fractions{};
  fractions.back() = 1;
  for (int i = kScreenCuts - 1; i-- > 0;) fractions[i] = fractions[i + 1] * ratio;
  return fractions;
}

Cut to_cut(const BestCut& found) {
  if (found.gain == kNoGain) return {};
  return {found.gain, found.cut, found.column, found.unsearched};
}

// Ties go to the earlier column.
bool is_better(const BestCut& found, const BestCut& best) {
  return std::tie(found.gain, best.column) > std::tie(best.gain, found.column);
}

class ScreenSearch final : public CutSearch {
 public:
  explicit ScreenSearch(const Problem& problem)
      : kernels_(&simd::chosen_kernels<ScreenKernels>()),
        wider_than_(simd::chosen_kernels<Kernels>().wider_than),
        weights_are_repeats_(problem.format.weights_are_repeats),
        targets_(problem),
        node_(&targets_.node()) {
    kScreenPath.mark();
  }

  [[nodiscard]] bool takes_sparse_columns() const override { return true; }

  void start_node(const Responses& node, const ChildLimits& limits) override {
    responses_ = &node;
    targets_.start_node(node, limits);
    size_ = weights_are_repeats_ ? node_->weight : node.rows->count;
    is_second_look_ = false;
  }

  Cut best_cut(const Batch& batch, ColumnSet columns) override {
    const ColumnSet with_several_cuts = wider_than_(batch, 1);
    return best_of(batch, columns, [&](const RowTerms& rows, ColumnSet some) {
      // A column of two adjacent codes has just one cut.
      if ((some & with_several_cuts) == 0) {
        return kernels_->try_given_cuts(*node_, rows, batch, some, batch.lows);
      }
      if (size_ <= kFewRows) return kernels_->try_every_cut(*node_, rows, batch, some);
      return is_second_look_ ? screen_ends(rows, batch, some) : screen(rows, batch, some);
    });
  }

  Cut best_given_cut(const Batch& batch, ColumnSet columns) override {
    return best_of(batch, columns, [&](const RowTerms& rows, ColumnSet some) {
      return kernels_->try_given_cuts(*node_, rows, batch, some, batch.cuts);
    });
  }

  [[nodiscard]] const QuantizedTargets* quantized() const override { return &targets_; }

  [[nodiscard]] ColumnSet partly_searched(const Batch& batch) const override {
    return size_ >= kLargeNode ? wider_than_(batch, kScreenCuts) : 0;
  }

  bool start_second_look(const Cut& best) override {
    // By chance, the best of many cuts removes about ten rows' worth of impurity. This is twice
    // that.
    constexpr double kRowsWorth = 20;
    is_second_look_ = best.gain * size_ < kRowsWorth * targets_.perfect_gain(*responses_);
    if (!is_second_look_) return false;
    kSecondLookPath.mark();
    low_end_ = geometric(kEndShare * static_cast<float>(size_));
    std::transform(low_end_.rbegin(), low_end_.rend(), high_end_.begin(),
                   [](float fraction) { return 1 - fraction; });
    return true;
  }

  Cut refine(const NodeColumn& column, Cut cut) override {
    CodeInterval interval = cut.unsearched;
    if (interval.floor == interval.top) return cut;
    const RowTerms* rows = &targets_.rows_of(column);
    // In so small a node, trying every cut is quicker than picking out the interval's rows.
    if (size_ <= kFewRows) {
      const Batch& whole = single_column(column.codes, interval);
      const Cut best = to_cut(kernels_->try_every_cut(*node_, *rows, whole, only(0)));
      return best.gain > cut.gain ? best : cut;
    }
    const Code* codes = column.codes;
    for (std::size_t round = 0;; ++round) {
      // Each round reads one buffer, and writes the other.
      TermBuffer& buffer = kept_[round % kept_.size()];
      RowTerms& kept = buffer.reset(*node_, rows->count);
      kernels_->keep_interval(*node_, *rows, codes, interval, kept, buffer.codes());
      if (kept.count == 0) return cut;
      rows = &kept;
      codes = buffer.codes();
      const Batch& near = single_column(buffer.codes(), interval);
      DenseIntervals ignored{0, dense_intervals_.data()};
      const Cut closer =
          to_cut(are_few(kept) ? kernels_->try_every_cut(*node_, kept, near, only(0))
                               : kernels_->try_spaced_cuts(*node_, kept, near, only(0),
                                                           kFineSpacing, ignored));
      if (closer.gain > cut.gain) cut = closer;
      // An interval that hardly shrinks is mostly codes that no row has: a good place for a cut.
      const Code width = closer.unsearched.top - closer.unsearched.floor;
      if (width == 0 || width > (interval.top - interval.floor) / 2) return cut;
      interval = closer.unsearched;
    }
  }

 private:
  [[nodiscard]] bool are_few(const RowTerms& rows) const {
    if (rows.count > kFewRows) return false;
    return !weights_are_repeats_ ||
           std::accumulate(rows.terms, rows.terms + rows.count, 0) <= kFewRows;
  }

  // A batch of one column, which is to be cut within `interval`, and not below `lowest_cut`.
  const Batch& single_column(Code* codes, CodeInterval interval, Code lowest_cut = 0) {
    single_.codes[0] = codes;
    single_.lows[0] = interval.floor;
    single_.highs[0] = interval.top;
    single_.cuts[0] = lowest_cut;
    return single_;
  }

  // Calls search(rows, some) once for all dense columns, and once for each sparse one, since that
  // has rows of its own.
  template <class Search>
  Cut best_of(const Batch& batch, ColumnSet columns, Search search) {
    BestCut best{kNoGain, 0, 0, {0, 0}};
    const ColumnSet dense = columns & ~batch.sparse;
    if (dense != 0) best = search(targets_.all_rows(), dense);
    for_each_column(columns & batch.sparse, [&](int j) {
      const BestCut found = search(targets_.rows_of(batch[j]), only(j));
      if (is_better(found, best)) best = found;
    });
    return to_cut(best);
  }

  BestCut screen(const RowTerms& rows, const Batch& batch, ColumnSet columns) {
    DenseIntervals intervals{0, dense_intervals_.data()};
    // Coarse cuts allow sums in bytes, for which only the weights of classes are small enough.
    const CutSpacing spacing{kAcross.data(), node_->n_classes > 1};
    BestCut best = kernels_->try_spaced_cuts(*node_, rows, batch, columns, spacing, intervals);
    for (int i = 0; i < intervals.count; ++i) {
      kDenseIntervalPath.mark();
      DenseInterval& dense = intervals.items[i];
      const int j = dense.column;
      // If the rows are still too dense, the kernel overwrites `dense` with a narrower interval.
      for (DenseIntervals within{1, &dense}; within.count > 0;) {
        const Batch& closer = single_column(batch.codes[j], dense.codes, batch.cuts[j]);
        BestCut found =
            kernels_->try_spaced_cuts(*node_, rows, closer, only(0), kFineSpacing, within);
        found.column = j;
        if (is_better(found, best)) best = found;
      }
    }
    return best;
  }

  // Only the rows at an end are kept, so both ends together cost about what the first look did.
  BestCut screen_ends(const RowTerms& rows, const Batch& batch, ColumnSet columns) {
    BestCut best{kNoGain, 0, 0, {0, 0}};
    for_each_column(columns, [&](int j) {
      const Code low = std::max(batch.lows[j], batch.cuts[j]);
      const Code high = batch.highs[j];
      const Code width = std::max(static_cast<Code>(kEndShare * static_cast<float>(high - low)), 1);
      const auto screen_end = [&](CodeInterval end, const Fractions& fractions) {
        TermBuffer& buffer = kept_[0];
        RowTerms& kept = buffer.reset(*node_, rows.count);
        kernels_->keep_interval(*node_, rows, batch.codes[j], end, kept, buffer.codes());
        DenseIntervals ignored{0, dense_intervals_.data()};
        BestCut found = kernels_->try_spaced_cuts(*node_, kept, single_column(buffer.codes(), end),
                                                  only(0), {fractions.data(), false}, ignored);
        found.column = j;
        if (is_better(found, best)) best = found;
      };
      screen_end({low, low + width}, low_end_);
      screen_end({high - width, high}, high_end_);
    });
    return best;
  }

  Batch single_{};
  // The cuts of a second look, as fractions of each end.
  Fractions low_end_{};
  Fractions high_end_{};
  const ScreenKernels* kernels_;
  decltype(Kernels::wider_than) wider_than_;
  bool weights_are_repeats_;
  bool is_second_look_ = false;
  // The node's rows; if weights are repeats, each counts as often as it weighs.
  int size_ = 0;
  QuantizedTargets targets_;
  const QuantizedNode* node_;
  const Responses* responses_ = nullptr;
  std::array<DenseInterval, kMaxBatch> dense_intervals_{};
  std::array<TermBuffer, 2> kept_;
};

}  // namespace

bool can_screen(const SplitOptions& options, const task::ResponseFormat& format) {
  const bool has_kernel = format.traits().kind != task::ImpurityKind::other &&
                          (!format.has_labels() || format.is_sorted_by_class());
  // Rounded weights could not honour a limit on weight exactly.
  const bool keeps_limits = options.min_weight_fraction_leaf == 0 || format.has_whole_weights;
  return has_kernel && keeps_limits && options.monotonic.empty();
}

std::unique_ptr<CutSearch> make_screen_search(const Problem& problem) {
  return std::make_unique<ScreenSearch>(problem);
}

}  // namespace gapforest::split
