#include "split/panel/search.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <variant>

#include "base/code_path.hpp"

namespace gapforest::split {
namespace {

const CodePath kPanelPath("split.panel");
const CodePath kSettledPath("split.panel.settled");
const CodePath kRoundedPath("split.panel.rounded");
const CodePath kFewCellsPath("split.panel.few_cells");
const CodePath kDensePath("split.panel.dense_interval");
const CodePath kEndsPath("split.panel.ends");
const CodePath kUnconvincingPath("split.panel.unconvincing");

// From this size on, the screen takes a second look at a node where nothing beats chance.
constexpr int kLargeNode = 1024;

constexpr BestLane kNoLane{kNoGain, 0, 0, {0, 0}, 0};

// Whether at least `needed` cells are not zero, each counted as often as its row. A sample would
// be quicker, but near the limit its answer would depend on the order of the rows.
bool has_entries(const Matrix& features, Span<const double> row_counts, double needed,
                 const Execution& execution) {
  // A 1 counts as this many: it marks one-hot columns and the like, where a panel tries only one
  // cut and so pays at a lower density.
  constexpr std::uint32_t kWorthOfOne = 4;
  constexpr std::size_t kBlock = 128;
  std::atomic<std::uint64_t> n_found{0};
  const auto is_enough = [&] { return static_cast<double>(n_found.load()) >= needed; };
  parallel_blocks(execution, {row_counts.size, kBlock}, [&](std::size_t begin, std::size_t end) {
    if (is_enough()) return;
    std::array<std::uint32_t, kBlock> by_row{};
    const auto count = [&](std::size_t row, auto, auto value) {
      by_row[row - begin] += (value != 0 ? 1 : 0) + (value == 1 ? kWorthOfOne - 1 : 0);
    };
    std::visit([&](const auto& matrix) { matrix.for_each_cell(begin, end, count); }, features);
    n_found += static_cast<std::uint64_t>(
        std::inner_product(&row_counts[begin], row_counts.data + end, by_row.begin(), 0.0));
  });
  return is_enough();
}

}  // namespace

bool suits_panels(const Matrix& features, Span<const double> row_counts,
                  const SplitOptions& options, const Execution& execution) {
  // In a narrower table, rows are short enough to be read whole, and nodes soon span few cells.
  constexpr std::size_t kMinFeatures = (data::kShortRow / sizeof(std::uint16_t)) + 1;
  // With fewer, most lanes would be idle.
  constexpr std::size_t kMinDrawn = 16;
  // Unless all features are drawn, each thread has a panel of its own. One of more than two strips
  // may have at most this many cells.
  constexpr double kMaxCells = 1U << 25U;
  // Where fewer cells are not zero, lists of those are quicker to read, and take less room.
  constexpr double kMinDensity = 1.0 / 8;
  const std::size_t n_columns = shape_of(features).n_columns;
  const std::size_t n_features = n_columns - options.derived_from.size();
  const double n_rows = std::reduce(row_counts.begin(), row_counts.end());
  const std::size_t n_drawn =
      std::min({n_features, options.max_features, options.max_features_per_tree});
  const auto n_categorical = static_cast<std::size_t>(
      std::count(options.categorical.begin(), options.categorical.end(), true));
  return n_features >= kMinFeatures && n_drawn >= kMinDrawn && 2 * n_categorical < n_features &&
         (n_drawn == n_features || n_drawn <= std::size_t{2} * kStripWidth ||
          static_cast<double>(n_drawn) * n_rows <= kMaxCells) &&
         has_entries(features, row_counts, kMinDensity * n_rows * static_cast<double>(n_columns),
                     execution);
}

PanelSearch::PanelSearch(Contest& contest, RandomCuts* random_cuts)
    : contest_(&contest),
      problem_(&contest.problem()),
      targets_(contest.search().quantized()),
      random_cuts_(random_cuts),
      kernels_(&simd::chosen_kernels<PanelKernels>()),
      panel_(*problem_) {
  kPanelPath.mark();
}

void PanelSearch::start_depth(Span<const FeatureId> drawn, std::size_t n_rows) {
  const std::vector<FeatureId>& sources = problem_->options.derived_from;
  drawn_ = drawn;
  panel_.start_depth(drawn, n_rows);
  const std::vector<FeatureId>& features = panel_.features();
  strips_.assign(divide_up(features.size(), kStripWidth), {});
  for (std::size_t i = 0; i < features.size(); ++i) {
    const FeatureId feature = features[i];
    Lanes& lanes = strips_[i / kStripWidth];
    const int lane = lanes.batch.n_columns++;
    lanes.batch.features[lane] = feature;
    const bool is_special = problem_->options.is_categorical(feature) ||
                            std::binary_search(sources.begin(), sources.end(), feature);
    lanes.special |= is_special ? only(lane) : 0;
    lanes.merged |= panel_.merges_values(feature) ? only(lane) : 0;
    lanes.may_miss |= problem_->table.columns[feature].has_missing ? only(lane) : 0;
  }
}

PanelNode PanelSearch::start_node() {
  // With heavier rows, bytes would have to be widened too often.
  constexpr double kSmallWeight = 32;
  // In a smaller node, rows often crowd between two cuts by chance.
  constexpr int kCrowdedNode = 128;
  const NodeRows& rows = contest_->rows();
  const QuantizedNode& quantized = targets_->node();
  const task::ResponseFormat& format = problem_->format;
  size_ = format.weights_are_repeats ? quantized.weight : rows.count;
  PanelNode node{};
  node.node = &quantized;
  node.rows = &targets_->all_rows();
  node.numbers = rows.numbers;
  node.has_small_weights = format.has_whole_weights && rows.max_weight <= kSmallWeight;
  // Rounding would tell a row of weight k from k rows. The smallest nodes are searched exactly.
  node.rounds_responses = format.has_whole_weights && rows.max_weight <= kMaxPackedWeight &&
                          !format.has_labels() && !format.weights_are_repeats &&
                          random_cuts_ == nullptr && size_ > kPanelCuts;
  if (node.rounds_responses) kRoundedPath.mark();
  node.wants_dense = size_ >= kCrowdedNode || quantized.min_rows > 1 || quantized.min_weight > 1;
  node.sums = sums_.at_least((quantized.n_scored + 1) * kPanelStride);
  return node;
}

bool PanelSearch::settle() {
  const PanelNode node = start_node();
  Winner winner{kNoLane, 0};
  for (std::size_t index = 0; index < strips_.size(); ++index) {
    contest_->checkpoint(kStripWidth);
    Lanes& lanes = strips_[index];
    const Strip strip = panel_.strip(index, contest_->rows());
    kernels_->find_ranges(strip, node, lanes.batch);
    const BestLane found = random_cuts_ != nullptr ? try_random_cuts(strip, node, lanes)
                                                   : try_best_cuts(strip, node, lanes);
    keep_better(winner, {found, index});
  }
  const BestLane& best = winner.best;
  if (best.gain == kNoGain) {
    make_shortlist(true);
    return false;
  }
  if (!is_convincing(best.gain)) look_closer(node, winner);

  Lanes& winning = strips_[winner.strip];
  // The contest places NaN. In a small node, it also tries every cut of merged cells sooner than it
  // would refine one.
  const bool is_small = random_cuts_ == nullptr && size_ <= kFewRows;
  const ColumnSet for_contest = winning.missing | (is_small ? winning.merged : 0);
  const auto has_rivals = [](const Lanes& lanes) { return lanes.listed != 0; };
  if (!contains(for_contest, best.lane) &&
      std::none_of(strips_.begin(), strips_.end(), has_rivals)) {
    award(winner.strip, best, node.rounds_responses);
    return true;
  }
  winning.listed |= only(best.lane);
  make_shortlist(false);
  return false;
}

// Ties go to the feature that was drawn first.
void PanelSearch::keep_better(Winner& winner, const Winner& rival) const {
  const auto place = [&](const Winner& some) { return place_of(some.strip, some.best.lane); };
  if (rival.best.gain > winner.best.gain ||
      (rival.best.gain == winner.best.gain && place(rival) < place(winner))) {
    winner = rival;
  }
}

// For a node where nothing beats chance. Among idle features, the best cut mostly peels a few rows
// off one end, which keeps the rest together for a better draw; the first cuts lie too far in to
// see that. In a large node the signal may also be finer than a cell, which only the screen can
// tell. A feature that has had every cut tried needs neither.
void PanelSearch::look_closer(PanelNode node, Winner& winner) {
  // Where a node spans no more merged cells than this, each holds more than a few of its rows.
  constexpr Code kCoarse = 32;
  const Kernels& ranges = contest_->kernels();
  node.looks_at_ends = true;
  node.wants_dense = false;
  for (std::size_t index = 0; index < strips_.size(); ++index) {
    Lanes& lanes = strips_[index];
    const ColumnSet unfinished =
        lanes.searched & (lanes.merged | ranges.wider_than(lanes.batch, kPanelCuts));
    const ColumnSet coarse = lanes.merged & ~ranges.wider_than(lanes.batch, kCoarse - 1);
    lanes.listed |= size_ >= kLargeNode ? unfinished : unfinished & coarse;
    const ColumnSet open = unfinished & ~lanes.listed;
    if (open == 0) continue;
    kEndsPath.mark();
    const Strip strip = panel_.strip(index, contest_->rows());
    const ColumnSet missing = lanes.missing & open;
    keep_better(winner,
                {kernels_->try_spaced_cuts(strip, node, lanes.batch, open, missing), index});
  }
}

void PanelSearch::make_shortlist(bool lists_searched) {
  // First the places in the draw, then their features.
  shortlist_.clear();
  for (std::size_t index = 0; index < strips_.size(); ++index) {
    const Lanes& lanes = strips_[index];
    for_each_column(lanes.listed | (lists_searched ? lanes.searched : 0), [&](int lane) {
      shortlist_.push_back(static_cast<FeatureId>(place_of(index, lane)));
    });
  }
  std::sort(shortlist_.begin(), shortlist_.end());
  for (FeatureId& entry : shortlist_) entry = drawn_[entry];
}

void PanelSearch::award(std::size_t strip, const BestLane& best, bool is_rough) {
  kSettledPath.mark();
  const Batch& batch = strips_[strip].batch;
  const FeatureId feature = batch.features[best.lane];
  const unsigned shift = panel_.map_of(feature).shift;
  const NodeRows& rows = contest_->rows();
  Code* codes = codes_.at_least(rows.count + kPadding);
  panel_.read((strip * kStripWidth) + best.lane, rows, codes);
  const data::CodeRange cells{batch.lows[best.lane], batch.highs[best.lane]};
  const data::CodeRange range =
      shift == 0 ? cells : contest_->kernels().range_of(codes, rows.count);
  const NodeColumn column{codes, rows.count, nullptr, range};
  // The greatest code of a cell. The ends of the range stand for the whole of their cells.
  const auto top_of = [&](Code cell) {
    return cell == cells.high ? range.high : cell * power_of_two(static_cast<int>(shift));
  };
  // A rough gain must not be compared with the exact ones of the cuts nearby.
  Cut cut{is_rough ? 0 : best.gain, top_of(best.cut)};
  if (const auto [floor, top] = best.unsearched; floor < top) {
    cut.unsearched = {floor == cells.low ? range.low : top_of(floor), top_of(top)};
  }
  contest_->award(feature, column, cut);
}

// Whether a cut with this gain does clearly better than chance.
bool PanelSearch::is_convincing(float gain) const {
  // By chance, the best of many cuts removes about ten rows' worth of impurity.
  constexpr double kRowsWorth = 12;
  // In a large node, the screen takes a second look at anything under twice that.
  constexpr double kRowsWorthIfLarge = 20;
  // In a small node even a real gain is worth few rows, and a closer search changes little.
  constexpr int kSmallNode = 64;
  constexpr double kEnoughShare = 0.12;
  if (random_cuts_ != nullptr || size_ < kSmallNode) return true;
  const double rows_worth = size_ < kLargeNode ? kRowsWorth : kRowsWorthIfLarge;
  const double share = std::min(rows_worth / size_, kEnoughShare);
  if (gain >= share * targets_->perfect_gain(contest_->node())) return true;
  kUnconvincingPath.mark();
  return false;
}

// Sets the lanes that have NaN beside other values, and leaves it out of their ranges. Returns the
// numeric lanes, less some that are known to be constant: no two values share cell 0.
ColumnSet PanelSearch::find_missing(Strip strip, const PanelNode& node, Lanes& lanes,
                                    ColumnSet varying) const {
  const ColumnSet numeric = first_columns(lanes.batch.n_columns) & ~lanes.special;
  lanes.missing = 0;
  if ((lanes.merged | lanes.may_miss) == 0) return numeric;
  const ColumnSet at_zero = contest_->kernels().starting_at_missing(lanes.batch);
  lanes.missing = lanes.may_miss & at_zero & varying;
  if (lanes.missing != 0) kernels_->skip_missing(strip, node, lanes.missing, lanes.batch);
  return numeric & (varying | ~at_zero);
}

// Like the next, sets the searched and the listed lanes.
BestLane PanelSearch::try_best_cuts(Strip strip, const PanelNode& node, Lanes& lanes) const {
  // If a node's values lie in this many merged cells or fewer, the cells hide too much of them.
  constexpr Code kFewCells = 4;
  const Kernels& ranges = contest_->kernels();
  Batch& batch = lanes.batch;
  const ColumnSet varying = ranges.wider_than(batch, 0) & ~lanes.special;
  ColumnSet blurred = find_missing(strip, node, lanes, varying) & lanes.merged;
  if (blurred != 0) blurred &= ~ranges.wider_than(batch, kFewCells - 1);
  if (blurred != 0) kFewCellsPath.mark();
  lanes.listed = lanes.special | blurred;
  lanes.searched = varying & ~blurred;
  if (lanes.searched == 0) return kNoLane;

  const ColumnSet missing = lanes.missing & lanes.searched;
  // A lane of two adjacent cells has just one cut.
  if (missing == 0 && (lanes.searched & ranges.wider_than(batch, 1)) == 0) {
    std::copy_n(batch.lows, kStripWidth, batch.cuts);
    return kernels_->try_given_cuts(strip, node, batch, lanes.searched, 0);
  }
  const auto search = size_ <= kPanelCuts ? kernels_->try_every_cut : kernels_->try_spaced_cuts;
  const BestLane best = search(strip, node, batch, lanes.searched, missing);
  if (best.dense != 0) kDensePath.mark();
  lanes.listed |= best.dense;
  return best;
}

// The cells are the codes, so the gains are just those that the contest would find.
BestLane PanelSearch::try_random_cuts(Strip strip, const PanelNode& node, Lanes& lanes) const {
  const ColumnSet varying = contest_->kernels().wider_than(lanes.batch, 0) & ~lanes.special;
  const ColumnSet open = find_missing(strip, node, lanes, varying);
  const RandomCuts::Drawn drawn = random_cuts_->draw_from_ranges(lanes.batch, open, lanes.missing);
  lanes.listed = lanes.special | drawn.need_codes;
  lanes.searched = drawn.have_cuts;
  if (lanes.searched == 0) return kNoLane;
  return kernels_->try_given_cuts(strip, node, lanes.batch, lanes.searched, drawn.missing_right);
}

}  // namespace gapforest::split
