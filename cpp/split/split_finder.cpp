#include "split/split_finder.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "split/screen_kernels.hpp"

namespace gapforest {
namespace {

std::unique_ptr<CutSearch> choose_search(const Problem& problem) {
  const bool screens = problem.options.splitter != Splitter::exact && can_screen(problem);
  return screens ? make_screen_search(problem) : make_sweep_search(problem);
}

}  // namespace

SplitFinder::SplitFinder(const Problem& problem, Tasks& tasks)
    : problem_(&problem),
      tasks_(&tasks),
      splitter_(problem.options.splitter),
      search_(choose_search(problem)),
      allow_lists_(search_->takes_lists() && problem.options.categorical.empty()),
      reader_(problem),
      level_order_(problem),
      projector_(problem),
      random_cuts_(problem) {}

void SplitFinder::start(std::uint64_t tree_seed, std::uint64_t seed) {
  const std::size_t n_features = problem_->table.columns.size();
  const std::size_t count = std::min(n_features, problem_->options.max_features_per_tree);
  std::vector<FeatureId> features = draw_subspace(tree_seed, n_features, count);
  if (splitter_ == Splitter::oblique) projector_.start_tree(features);
  draw_.start_tree(std::move(features));
  rng_ = Rng(seed, Stream::splits);
}

bool SplitFinder::find(const NodeStatistics& node, const ChildLimits& limits,
                       std::size_t n_constant) {
  node_ = &node;
  best_.cut = {};
  best_.merit = -kInfinity;
  n_reads_and_searches_ = 0;
  varying_.clear();
  reader_.start_node(node.node());
  search_->start_node(node, limits);

  bool varies = try_features(draw_.start_node(n_constant, problem_->options.max_features, rng_));
  while (!varies) {
    const Span<const FeatureId> another = draw_.another(rng_);
    if (another.size == 0) break;
    varies = try_features(another);
  }
  if (!best_.cut.exists()) return false;
  if (splitter_ == Splitter::histogram && search_->looks_again(best_.cut)) look_again();
  best_.cut = search_->refine(best_.column, best_.cut);
  return true;
}

// Returns whether any of them is usable: it varies within the node, and its levels are credible.
bool SplitFinder::try_features(Span<const FeatureId> features) {
  reader_.announce(features);
  bool varies = false;
  for (std::size_t first = 0; first < features.size; first += reader_.batch_size()) {
    const std::size_t count = std::min(reader_.batch_size(), features.size - first);
    NodeColumn* columns = read({&features[first], count});
    for (std::size_t j = 0; j < count; ++j)
      varies |= offer_feature(features[first + j], columns[j]);
    search_offers();
  }
  return varies;
}

// `feature` lies in the list that was drawn. Returns whether it is usable.
inline bool SplitFinder::offer_feature(const FeatureId& feature, NodeColumn& column) {
  const bool has_levels = problem_->options.is_categorical(feature);
  if (splitter_ == Splitter::random && !has_levels) {
    const auto [threshold, missing] = random_cuts_.draw(feature, node_->node(), column, rng_);
    if (!std::isnan(threshold)) {
      offer({NodeKind::threshold, feature, missing, threshold}, column);
      return true;
    }
  } else if (column.range.low < column.range.high) {
    if (has_levels) return try_levels(feature, column);
    if (splitter_ == Splitter::oblique && offer_projection(feature)) return true;
    if (column.range.high - column.range.low > kSpreadCuts) varying_.push_back(feature);
    offer_numbers(feature, column);
    return true;
  }
  draw_.mark_constant(&feature);
  return false;
}

inline void SplitFinder::offer_numbers(FeatureId feature, const NodeColumn& column) {
  if (problem_->table.columns[feature].has_missing && column.range.low == kMissingCode) {
    offer_with_missing({NodeKind::threshold, feature}, column);
  } else {
    offer({NodeKind::threshold, feature}, column);
  }
}

// Fails if there is no sum that varies.
bool SplitFinder::offer_projection(FeatureId lead) {
  const std::optional<Projection> projection = projector_.draw(lead, rng_);
  if (!projection) return false;
  projection_ = *projection;
  const int count = node_->node().count;
  NodeColumn sums{scratch_codes_.at_least(count + kPadding), count, nullptr, {kNoCode, 0}, 0, 0};
  projector_.encode(projection_, node_->node(), sums.codes);
  problem_->kernels->cover(&sums, 1, 0, count);
  if (sums.range.low == sums.range.high) return false;
  if (sums.range.low == kMissingCode) {
    offer_with_missing({NodeKind::oblique, lead}, sums);
  } else {
    NodeColumn copy = make_column();
    std::copy_n(sums.codes, count, copy.codes);
    copy.range = sums.range;
    offer({NodeKind::oblique, lead}, copy);
  }
  return true;
}

// Offers NaN as the greatest value, and as the least.
void SplitFinder::offer_with_missing(Candidate candidate, const NodeColumn& column) {
  const Code* codes = column.codes;
  const Code low = codes[problem_->kernels->neighbours(codes, column.count, kMissingCode).right];
  const Code high = column.range.high;
  const auto offer_as = [&](Code missing) {
    NodeColumn recoded = make_column();
    recoded.range = {std::min(low, missing), std::max(high, missing)};
    std::transform(codes, codes + column.count, recoded.codes,
                   [=](Code code) { return code == kMissingCode ? missing : code; });
    candidate.missing = missing;
    offer(candidate, recoded);
  };
  offer_as(high + 1);
  if (low < high) offer_as(low - 1);
}

// Returns whether the levels are credible.
bool SplitFinder::try_levels(FeatureId feature, const NodeColumn& column) {
  search_offers();
  // What was searched is not to be searched again as if it were numbers.
  n_reads_and_searches_ += 2;
  const Standing standing = level_order_.start(*node_, column.codes, column.range.high, rng_);
  if (!standing.is_credible && best_.merit > 0 && best_.share > standing.share) return false;
  for (std::size_t order = 0; order < level_order_.n_orders(); ++order) {
    NodeColumn ranks = make_column();
    level_order_.rank(order, ranks.codes);
    ranks.range = {0, level_order_.n_levels() - 1};
    if (splitter_ == Splitter::random) ranks.cut = static_cast<Code>(rng_.below(ranks.range.high));
    offer({NodeKind::subset, feature}, ranks);
    search_offers(standing.share);
  }
  return standing.is_credible;
}

void SplitFinder::look_again() {
  if (varying_.empty()) return;
  if (n_reads_and_searches_ == 2) {
    n_offers_ = n_last_offers_;
    search_offers();
    return;
  }
  for (std::size_t first = 0; first < varying_.size(); first += reader_.batch_size()) {
    const std::size_t count = std::min(reader_.batch_size(), varying_.size() - first);
    const NodeColumn* columns = read({&varying_[first], count});
    for (std::size_t j = 0; j < count; ++j) offer_numbers(varying_[first + j], columns[j]);
    search_offers();
  }
}

// Room for the codes of the next offer.
NodeColumn SplitFinder::make_column() {
  if (n_offers_ == reader_.batch_size()) search_offers();
  secure_best();
  const std::size_t stride = reader_.stride();
  Code* codes = made_codes_.at_least((reader_.batch_size() * stride) + kPadding);
  return {codes + (n_offers_ * stride), node_->node().count, nullptr, {}, 0, 0};
}

inline void SplitFinder::offer(const Candidate& candidate, const NodeColumn& column) {
  if (n_offers_ == reader_.batch_size()) search_offers();
  if (candidate.kind == NodeKind::oblique) projections_[n_offers_] = projection_;
  candidates_[n_offers_] = candidate;
  columns_[n_offers_] = column;
  columns_[n_offers_++].sign = problem_->options.sign_of(candidate.feature);
}

// Only `share` of their gains competes.
void SplitFinder::search_offers(double share) {
  if (n_offers_ == 0) return;
  ++n_reads_and_searches_;
  const Span<const NodeColumn> columns{columns_.data(),
                                       n_last_offers_ = std::exchange(n_offers_, 0)};
  const Cut cut =
      splitter_ == Splitter::random ? search_->best_given_cut(columns) : search_->best_cut(columns);
  if (cut.gain * share <= best_.merit) return;
  best_ = {cut, share, cut.gain * share, candidates_[cut.column], columns_[cut.column]};
  best_is_secure_ = false;
  if (best_.candidate.kind == NodeKind::oblique) best_projection_ = projections_[cut.column];
}

NodeColumn* SplitFinder::read(Span<const FeatureId> features) {
  secure_best();
  ++n_reads_and_searches_;
  tasks_->checkpoint(features.size * node_->node().count);
  return reader_.read(features, allow_lists_);
}

// Copies the winner's codes out of memory that is about to be reused.
void SplitFinder::secure_best() {
  if (!best_.cut.exists() || best_is_secure_) return;
  best_is_secure_ = true;
  NodeColumn& column = best_.column;
  const bool is_list = column.places != nullptr;
  Code* codes = best_codes_.at_least((std::size_t{is_list ? 2U : 1U} * column.count) + kPadding);
  std::int32_t* places = std::copy_n(column.codes, column.count, codes);
  column.codes = codes;
  if (!is_list) return;
  std::copy_n(column.places, column.count, places);
  column.places = places;
}

int SplitFinder::apply(Sample& sample, Range range, SplitRule& rule) {
  const Candidate& candidate = best_.candidate;
  NodeColumn& column = best_.column;
  if (column.places != nullptr) {
    Code* codes = scratch_codes_.at_least(range.count + kPadding);
    expand(column, range.count, codes);
    column = {codes, range.count, nullptr, column.range, 0, 0};
  }
  rule.kind = candidate.kind;
  rule.feature = candidate.feature;
  if (candidate.kind == NodeKind::subset) {
    collect_levels(rule);
    return sample.partition(range, column.codes, best_.cut.code, spare_);
  }
  if (candidate.kind == NodeKind::oblique) rule.projection = best_projection_;
  rule.threshold = candidate.threshold;
  if (std::isnan(rule.threshold)) {
    move_lone_missing_right();
    rule.threshold = threshold_of_best(rule.gap);
  }
  const int n_left = sample.partition(range, column.codes, best_.cut.code, spare_);
  // NaN that the node never saw follows the majority.
  rule.missing_goes_right =
      candidate.missing == kNoCode ? 2 * n_left <= range.count : candidate.missing > best_.cut.code;
  return n_left;
}

// One form for the split of NaN from all else: an infinite threshold, with NaN going right.
void SplitFinder::move_lone_missing_right() {
  Code& missing = best_.candidate.missing;
  if (missing != best_.cut.code) return;
  const NodeColumn& column = best_.column;
  const Code high = column.range.high;
  std::replace(column.codes, column.codes + column.count, missing, high + 1);
  missing = high + 1;
  best_.cut.code = high;
}

double SplitFinder::threshold_of_best(Gap& gap) {
  const Code* codes = best_.column.codes;
  const NodeRows& node = node_->node();
  const auto [left, right] = problem_->kernels->neighbours(codes, node.count, best_.cut.code);
  if (codes[right] == best_.candidate.missing) return kInfinity;
  gap = {node.rows[left], node.rows[right]};
  if (best_.candidate.kind == NodeKind::threshold) return kNaN;
  const double* sums = projector_.values(best_projection_, node);
  double low = -kInfinity;
  double high = kInfinity;
  for (int i = 0; i < node.count; ++i) {
    if (codes[i] == codes[left]) low = std::max(low, sums[i]);
    if (codes[i] == codes[right]) high = std::min(high, sums[i]);
  }
  return between(low, high, 0.5);
}

void SplitFinder::collect_levels(SplitRule& rule) {
  const NodeRows& node = node_->node();
  const Code* ranks = best_.column.codes;
  const auto goes_right = [&](Code rank) { return rank > best_.cut.code; };
  std::vector<RowId> row_of(best_.column.range.high + 1);
  for (int i = 0; i < node.count; ++i) row_of[ranks[i]] = node.rows[i];

  std::vector<double> levels(row_of.size());
  rule.missing_goes_right = 2 * std::count_if(ranks, ranks + node.count, goes_right) >= node.count;
  for (Code rank = 0; rank <= best_.column.range.high; ++rank) {
    levels[rank] = problem_->table.value(row_of[rank], rule.feature);
    if (std::isnan(levels[rank])) rule.missing_goes_right = goes_right(rank);
  }
  rule.levels.clear();
  for (Code rank = 0; rank <= best_.column.range.high; ++rank) {
    if (goes_right(rank) == rule.missing_goes_right) continue;
    rule.levels.push_back(static_cast<Level>(levels[rank]));
  }
  std::sort(rule.levels.begin(), rule.levels.end());
}

}  // namespace gapforest
