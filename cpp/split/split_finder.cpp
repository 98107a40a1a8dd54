#include "split/split_finder.hpp"

#include <algorithm>
#include <cmath>

namespace gapforest {
namespace {

// A threshold that sends `low` left and `high` right, even if they are huge or adjacent.
double between(double low, double high, double share) {
  const double threshold = (low * (1 - share)) + (high * share);
  return threshold >= low && threshold < high ? threshold : low;
}

// The greatest code from `low` to `high` whose value is at most `threshold`, as that of `low` is.
Code last_code_within(const Column& column, Code low, Code high, double threshold) {
  for (Code count = high - low + 1; count > 1;) {
    const Code half = count / 2;
    low += column.value(low + half) <= threshold ? half : 0;
    count -= half;
  }
  return low;
}

std::unique_ptr<CutSearch> choose_search(const Problem& problem) {
  const bool tallies = problem.options.splitter != Splitter::exact && can_tally(problem);
  return tallies ? make_tally_search(problem) : make_sweep_search(problem);
}

}  // namespace

double middle(const Column& column, CodeRange gap) {
  return between(column.value(gap.low), column.value(gap.high), 0.5);
}

SplitFinder::SplitFinder(const Problem& problem, Tasks& tasks)
    : problem_(&problem),
      tasks_(&tasks),
      is_random_(problem.options.splitter == Splitter::random),
      search_(choose_search(problem)),
      allow_lists_(search_->takes_lists() && problem.options.categorical.empty()),
      reader_(problem),
      level_order_(problem),
      projector_(problem) {}

void SplitFinder::start_tree(std::uint64_t seed) {
  const std::size_t n_features = problem_->table.columns.size();
  const std::size_t count = std::min(n_features, problem_->options.max_features_per_tree);
  std::vector<FeatureId> features = draw_subspace(seed, n_features, count);
  if (problem_->options.splitter == Splitter::oblique) projector_.start_tree(features);
  draw_.start_tree(std::move(features));
  rng_ = Rng(seed, Stream::splits);
}

bool SplitFinder::find(const NodeStatistics& node, const ChildLimits& limits,
                       std::size_t n_constant) {
  node_ = &node;
  best_cut_ = {};
  best_merit_ = -kInfinity;
  reader_.start_node(node.node());
  search_->start_node(node, limits);

  bool varies = try_features(draw_.start_node(n_constant, problem_->options.max_features, rng_));
  while (!varies) {
    const Span<const FeatureId> another = draw_.another(rng_);
    if (another.size == 0) break;
    varies = try_features(another);
  }
  if (!best_cut_.exists()) return false;
  if (best_.column.places != nullptr) secure_best();
  best_cut_ = search_->refine(best_.column, best_cut_);
  return true;
}

// Returns whether any of them is usable: it varies within the node, and its levels are credible.
bool SplitFinder::try_features(Span<const FeatureId> features) {
  const GrowOptions& options = problem_->options;
  reader_.announce(features);
  const std::size_t batch_size = reader_.batch_size();
  bool varies = false;
  for (std::size_t first = 0; first < features.size; first += batch_size) {
    const Span<const FeatureId> batch{
        &features[first],
        std::min(batch_size, features.size - first),
    };
    secure_best();
    tasks_->checkpoint(batch.size * node_->node().count);
    const NodeColumn* columns = reader_.read(batch, allow_lists_);
    for (std::size_t j = 0; j < batch.size; ++j) {
      const NodeColumn& column = columns[j];
      CodeRange range{column.rest, column.rest};
      if (column.count > 0) range = problem_->kernels->range(column.codes, column.count);
      if (column.places != nullptr) range.low = column.rest;
      if (range.low == range.high) {
        draw_.mark_constant(&batch[j]);
        continue;
      }
      Candidate candidate{NodeKind::threshold, batch[j], column, range};
      if (options.is_categorical(batch[j])) {
        varies = try_levels(candidate) || varies;
        continue;
      }
      varies = true;
      if (options.splitter == Splitter::oblique && try_projection(batch[j])) continue;
      if (range.low == kMissingCode) {
        try_with_missing(candidate);
      } else {
        try_ordered(candidate);
      }
    }
  }
  return varies;
}

// Returns whether the levels are credible.
bool SplitFinder::try_levels(const Candidate& candidate) {
  const Standing standing =
      level_order_.start(*node_, candidate.column.codes, candidate.range.high, rng_);
  if (!standing.is_credible && best_merit_ > 0 && best_.share > standing.share) return false;
  for (std::size_t order = 0; order < level_order_.n_orders(); ++order) {
    secure_best();
    Candidate ranked{
        NodeKind::subset,
        candidate.feature,
        dense(derived_codes_),
        CodeRange{0, level_order_.n_levels() - 1},
    };
    ranked.share = standing.share;
    level_order_.rank(order, ranked.column.codes);
    try_ordered(ranked);
  }
  return standing.is_credible;
}

// Fails if there is no sum that varies.
bool SplitFinder::try_projection(FeatureId lead) {
  const std::optional<Projection> projection = projector_.draw(lead, rng_);
  if (!projection) return false;
  secure_best();
  const NodeColumn column = dense(derived_codes_);
  projector_.encode(*projection, node_->node(), column.codes);
  Candidate candidate{
      NodeKind::oblique,
      lead,
      column,
      problem_->kernels->range(column.codes, column.count),
  };
  if (candidate.range.low == candidate.range.high) return false;

  const double merit_before = best_merit_;
  if (candidate.range.low == kMissingCode) {
    try_with_missing(candidate);
  } else {
    try_ordered(candidate);
  }
  if (best_merit_ > merit_before) best_projection_ = *projection;
  return true;
}

// Tries NaN as the greatest value, and as the least.
void SplitFinder::try_with_missing(const Candidate& candidate) {
  const NodeColumn& column = candidate.column;
  const Code low = problem_->kernels->neighbours(column.codes, column.count, kMissingCode).high;
  const Code high = candidate.range.high;
  const auto try_as = [&](Code missing) {
    secure_best();
    const CodeRange range{std::min(low, missing), std::max(high, missing)};
    Candidate recoded{candidate.kind, candidate.feature, dense(recoded_), range, missing};
    std::replace_copy(column.codes, column.codes + column.count, recoded.column.codes, kMissingCode,
                      missing);
    try_ordered(recoded);
  };
  if (low == high) {
    try_as(high + 1);
  } else if (is_random_) {
    try_as(rng_.below(2) == 0 ? low - 1 : high + 1);
  } else {
    try_as(high + 1);
    try_as(low - 1);
  }
}

void SplitFinder::try_ordered(Candidate& candidate) {
  const int sign = problem_->options.sign_of(candidate.feature);
  const double to_beat = best_merit_ / candidate.share;
  const Cut cut = is_random_ ? search_->cut_at(candidate.column, draw_cut(candidate), sign)
                             : search_->best_cut(candidate.column, candidate.range, sign, to_beat);
  if (cut.gain <= to_beat) return;
  best_merit_ = cut.gain * candidate.share;
  best_cut_ = cut;
  best_ = candidate;
}

// Uniform between the least and the greatest value in the node.
Code SplitFinder::draw_cut(Candidate& candidate) {
  // Each step of a binary search among all of a column's values may miss the cache.
  constexpr int kScannedCells = 16;
  auto [low, high] = candidate.range;
  if (candidate.kind == NodeKind::subset) return static_cast<Code>(rng_.below(high));
  low += static_cast<Code>(low == candidate.missing);
  high -= static_cast<Code>(high == candidate.missing);
  if (low == high) return low;

  const Column& column = problem_->table.columns[candidate.feature];
  const double share = rng_.uniform();
  const double threshold = between(column.value(low), column.value(high), share);
  candidate.threshold = threshold;
  // Right if the values are evenly spaced, as those of pixels and counts are.
  const Code guess = std::min(low + static_cast<Code>(share * (high - low)), high - 1);
  if (column.value(guess) <= threshold && threshold < column.value(guess + 1)) return guess;
  if (candidate.column.count > kScannedCells) {
    return last_code_within(column, low, high - 1, threshold);
  }
  Code cut = low;
  for (int i = 0; i < candidate.column.count; ++i) {
    const Code code = std::clamp(candidate.column.codes[i], low, high);
    cut = std::max(cut, column.value(code) <= threshold ? code : low);
  }
  return cut;
}

// Copies the winner's codes out of memory that is about to be reused.
void SplitFinder::secure_best() {
  if (!best_cut_.exists() || best_.column.codes == best_codes_.data()) return;
  const NodeColumn copy = dense(best_codes_);
  best_.column.copy_to(copy.codes, copy.count);
  best_.column = copy;
}

NodeColumn SplitFinder::dense(Buffer<Code>& codes) const {
  const int count = node_->node().count;
  return {codes.at_least(count + kPadding), count, nullptr, kNoCode};
}

int SplitFinder::apply(Sample& sample, Range range, SplitRule& rule) {
  rule.kind = best_.kind;
  rule.feature = best_.feature;
  rule.projection = best_projection_;
  if (best_.kind == NodeKind::subset) {
    collect_levels(rule);
    return sample.partition(range, best_.column.codes, best_cut_.code);
  }
  move_lone_missing_right();
  rule.threshold = threshold_of_best(rule.gap);
  const int n_left = sample.partition(range, best_.column.codes, best_cut_.code);
  // NaN that the node never saw follows the majority.
  rule.missing_goes_right =
      best_.missing == kNoCode ? 2 * n_left <= range.count : best_.missing > best_cut_.code;
  return n_left;
}

// One form for the split of NaN from all else: an infinite threshold, with NaN going right.
void SplitFinder::move_lone_missing_right() {
  if (best_.missing != best_cut_.code) return;
  const NodeColumn& column = best_.column;
  const Code high = best_.range.high;
  std::replace(column.codes, column.codes + column.count, best_.missing, high + 1);
  best_.missing = high + 1;
  best_cut_.code = high;
}

double SplitFinder::threshold_of_best(CodeRange& gap) {
  if (!std::isnan(best_.threshold)) return best_.threshold;
  const NodeColumn& column = best_.column;
  gap = problem_->kernels->neighbours(column.codes, column.count, best_cut_.code);
  const auto [left, right] = gap;
  if (right == best_.missing) return kInfinity;
  if (best_.kind == NodeKind::threshold) return kNaN;
  const double* sums = projector_.values(best_projection_, node_->node());
  double low = -kInfinity;
  double high = kInfinity;
  for (int i = 0; i < column.count; ++i) {
    if (column.codes[i] == left) low = std::max(low, sums[i]);
    if (column.codes[i] == right) high = std::min(high, sums[i]);
  }
  return between(low, high, 0.5);
}

void SplitFinder::collect_levels(SplitRule& rule) {
  const int count = best_.column.count;
  const Code* ranks = best_.column.codes;
  const auto goes_right = [&](Code rank) { return rank > best_cut_.code; };
  const Code* codes = reader_.read({&best_.feature, 1}, false)->codes;
  const auto missing = std::find(codes, codes + count, kMissingCode) - codes;
  rule.missing_goes_right = missing < count
                                ? goes_right(ranks[missing])
                                : 2 * std::count_if(ranks, ranks + count, goes_right) >= count;

  const Column& column = problem_->table.columns[best_.feature];
  std::vector<bool> is_listed(best_.range.high + 1);
  rule.levels.clear();
  for (int i = 0; i < count; ++i) {
    if (goes_right(ranks[i]) == rule.missing_goes_right || is_listed[ranks[i]]) continue;
    is_listed[ranks[i]] = true;
    rule.levels.push_back(static_cast<Level>(column.value(codes[i])));
  }
  std::sort(rule.levels.begin(), rule.levels.end());
}

}  // namespace gapforest
