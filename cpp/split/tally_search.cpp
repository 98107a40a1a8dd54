// The fast search. Few cells are compared with each other, which needs no sort and finds the best
// cut exactly. Many are summed in buckets of rank, laid over the range that they span in the node;
// the search then zooms in where a bucket is crowded, and around the cut that wins the node.
#include <algorithm>
#include <numeric>
#include <vector>

#include "split/cut_search.hpp"
#include "split/tally.hpp"

namespace gapforest {
namespace {

// Up to this many cells, comparing all pairs is cheaper than a histogram.
constexpr int kFewCells = 48;
// The same, for cells that must first be picked out of more.
constexpr int kFewPickedCells = 32;
constexpr int kCoarseBits = 6;
constexpr int kFineBits = 8;
constexpr int kMaxCuts = power_of_two(kFineBits);

class TallySearch final : public CutSearch {
 public:
  explicit TallySearch(const Problem& problem)
      : kernels_(problem.kernels),
        score_(problem.options.criterion == Criterion::entropy ? kernels_->score_entropy
                                                               : kernels_->score_variance),
        weights_are_repeats_(problem.weights_are_repeats),
        tally_(problem),
        nothing_(problem.targets.outputs.n_slots() + 2),
        above_bucket_(nothing_.size()),
        above_doubt_(nothing_.size()),
        gains_(kMaxCuts),
        right_weights_(kMaxCuts) {}

  [[nodiscard]] bool takes_lists() const override { return true; }

  void start_node(const NodeStatistics& node, const ChildLimits& limits) override {
    // Buckets cost by the plane, so a node needs this many rows for each to be worth the fine ones.
    constexpr int kRowsByPlane = 512;
    tally_.start_node(node, limits);
    const int size = weights_are_repeats_ ? tally_.totals().weight : node.node().count;
    is_small_ = size <= kFewCells;
    bucket_bits_ = size / kRowsByPlane >= tally_.n_planes() ? kFineBits : kCoarseBits;
    sums_.at_least(static_cast<std::size_t>(tally_.n_planes()) * power_of_two(bucket_bits_));
  }

  Cut best_cut(const NodeColumn& column, CodeRange range, int /*sign*/, double to_beat) override {
    Cut best{to_beat};
    const Cells& cells = tally_.cells_of(column);
    if (is_small_) {
      compare_all(cells, nothing_.data(), best);
    } else {
      search(cells, {range.low, range.high}, nothing_.data(), best);
    }
    return best;
  }

  Cut cut_at(const NodeColumn& column, Code code, int /*sign*/) override {
    const RightSums table{sums_.data(), kPadding, 1};
    kernels_->sum_at_cut(tally_.cells_of(column), code, table.sums, table.stride);
    return {score(table), code};
  }

  Cut refine(const NodeColumn& column, Cut cut) override {
    Window window = cut.doubt;
    if (window.floor == window.top) return cut;
    const Cells* cells = &tally_.cells_of(column);
    Cells& near = near_.reset(*cells, cells->count);
    std::fill_n(above_doubt_.begin(), tally_.n_planes(), 0);
    while (true) {
      kernels_->sum_at_cut(*cells, window.top, above_bucket_.data(), 1);
      for (int plane = 0; plane < tally_.n_planes(); ++plane) {
        above_doubt_[plane] += above_bucket_[plane];
      }
      kernels_->keep(*cells, window, cells->count, near);
      cells = &near;

      Cut closer;
      search(near, window, above_doubt_.data(), closer);
      if (closer.gain > cut.gain) cut = closer;
      // A doubt that hardly shrinks spans a gap in the codes, and that is a good place to cut.
      const Code width = closer.doubt.top - closer.doubt.floor;
      if (width == 0 || width > (window.top - window.floor) / 2) return cut;
      window = closer.doubt;
    }
  }

 private:
  // Fills gains_ and right_weights_, and returns the greatest gain.
  double score(const RightSums& table) {
    const float gain = score_(table, tally_.totals(), {gains_.data(), right_weights_.data()});
    return gain == kNoGain ? -kInfinity : gain;
  }

  // The methods below improve `best` if they can. `carried` is, by plane, what lies above the
  // window or the cells.
  void compare_all(const Cells& cells, const Amount* carried, Cut& best) {
    const RightSums table{sums_.data(), kFewCells, cells.count};
    kernels_->sum_below_values(cells, cells.codes, carried, table);
    const double gain = score(table);
    if (gain <= best.gain) return;
    const auto top_gain = static_cast<float>(gain);
    best = {
        gain,
        kernels_->lowest_with_gain(cells.codes, gains_.data(), cells.count, top_gain) - 1,
    };
  }

  // Fails if the window holds too many cells.
  bool compare_within(const Cells& cells, Window window, const Amount* carried, Cut& best) {
    Cells& few = few_.reset(cells, kFewPickedCells + kPadding);
    if (!kernels_->keep(cells, window, kFewPickedCells, few)) return false;
    if (weights_are_repeats_ &&
        std::accumulate(few.amounts, few.amounts + few.count, 0) > kFewPickedCells) {
      return false;
    }
    compare_all(few, carried, best);
    return true;
  }

  // Tries the cuts from window.floor to window.top - 1.
  void search(const Cells& cells, Window window, const Amount* carried, Cut& best) {
    while (!compare_within(cells, window, carried, best)) {
      const Code last_offset = window.top - window.floor - 1;
      const int shift = std::max(bit_width(last_offset) - bucket_bits_, 0);
      const auto n_buckets =
          static_cast<int>(static_cast<unsigned>(last_offset) >> static_cast<unsigned>(shift)) + 1;
      const int n_cuts = static_cast<int>(divide_up(n_buckets, kPadding)) * kPadding;
      const RightSums table{sums_.data(), n_cuts, n_cuts};
      kernels_->sum_by_bucket(cells, window, shift, carried, table);
      const auto edge = [=](int bucket) {
        return bucket < n_buckets ? window.floor + (bucket * power_of_two(shift)) : window.top;
      };

      const double gain = score({table.sums, table.stride, n_buckets});
      if (gain > best.gain) {
        const float* gains = gains_.data();
        const auto first = static_cast<int>(std::find(gains, gains + n_buckets, gain) - gains);
        // Over empty buckets, to the first that holds a row of the right side.
        int last = first;
        while (last + 1 < n_buckets && right_weights_[last + 1] == right_weights_[first]) ++last;
        best = {gain, edge(first)};
        if (shift > 0) best.doubt = {edge(std::max(first - 1, 0)), edge(last + 1)};
      }
      if (shift == 0) return;

      const int bucket =
          gain > -kInfinity ? crowded_bucket(n_buckets) : last_allowed_bucket(table, n_buckets);
      if (bucket < 0) return;
      if (bucket + 1 < n_buckets) {
        for (int plane = 0; plane < tally_.n_planes(); ++plane) {
          above_bucket_[plane] = table.sums[(plane * table.stride) + bucket + 1];
        }
        carried = above_bucket_.data();
      }
      window = {edge(bucket), edge(bucket + 1)};
    }
  }

  // The bucket with the node's median, if it hides much of the node; else -1. That happens where a
  // few far rows stretch the range.
  [[nodiscard]] int crowded_bucket(int n_buckets) const {
    const Amount weight = tally_.totals().weight;
    const Amount* right = right_weights_.data();
    const int bucket = kernels_->count_above(right, n_buckets, weight / 2) - 1;
    if (bucket < 0) return -1;
    const Amount above = bucket + 1 < n_buckets ? right[bucket + 1] : 0;
    return right[bucket] - above > weight / 3 ? bucket : -1;
  }

  // The last bucket whose lower edge leaves enough on the right, or -1. If the limits allow no
  // edge, any cut that they do allow is in there.
  [[nodiscard]] int last_allowed_bucket(const RightSums& table, int n_buckets) const {
    const NodeTotals& node = tally_.totals();
    int count = kernels_->count_above(right_weights_.data(), n_buckets, node.min_weight - 1);
    if (node.min_rows > 1) {
      const Amount* rows = table.sums + (node.n_scored * table.stride);
      count = kernels_->count_above(rows, count, node.min_rows - 1);
    }
    return count - 1;
  }

  const Kernels* kernels_;
  decltype(Kernels::score_variance) score_;
  bool weights_are_repeats_;
  Tally tally_;
  bool is_small_ = false;
  int bucket_bits_ = kCoarseBits;
  // By plane.
  std::vector<Amount> nothing_;
  std::vector<Amount> above_bucket_;
  std::vector<Amount> above_doubt_;
  Buffer<Amount> sums_;
  Buffer<float> gains_;
  Buffer<Amount> right_weights_;
  CellStore few_;
  CellStore near_;
};

}  // namespace

bool can_tally(const Problem& problem) {
  const GrowOptions& options = problem.options;
  const bool has_kernel = problem.is_grouped() || options.criterion == Criterion::squared_error;
  // Rounded weights could not honour a limit on weight exactly.
  const bool keeps_limits = options.min_weight_fraction_leaf == 0 || problem.has_whole_weights;
  return has_kernel && keeps_limits && options.monotonic.empty();
}

std::unique_ptr<CutSearch> make_tally_search(const Problem& problem) {
  return std::make_unique<TallySearch>(problem);
}

}  // namespace gapforest
