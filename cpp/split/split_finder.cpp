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

bool holds_missing(const Column& described, const NodeColumn& column) {
  return described.has_missing && column.range.low == kMissingCode;
}

// Whether merged ranks may hide most of what the column has to tell in the node.
bool is_blurred(const Column& described, const NodeColumn& column) {
  constexpr Code kFewCodes = 4;
  const auto [low, high] = column.range;
  if (!described.merges_values) return false;
  if (!holds_missing(described, column)) return column.count > 0 && high - low < kFewCodes;
  const auto is_near = [top = high](Code code) {
    return code == kMissingCode || top - code < kFewCodes;
  };
  return std::all_of(column.codes, column.codes + column.count, is_near);
}

bool is_plain(const Column& column) { return !column.has_missing && !column.merges_values; }

}  // namespace

SplitFinder::SplitFinder(const Problem& problem, Tasks& tasks)
    : problem_(&problem),
      tasks_(&tasks),
      splitter_(problem.options.splitter),
      search_(choose_search(problem)),
      allow_lists_(search_->takes_lists() && problem.options.categorical.empty()),
      has_plain_table_(
          std::all_of(problem.table.columns.begin(), problem.table.columns.end(), is_plain)),
      reader_(problem),
      level_order_(problem),
      projector_(problem),
      random_cuts_(problem),
      sharpener_(problem),
      long_features_(problem.table.columns.size() + 1) {}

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
  n_long_ = 0;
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
  const auto batch_from = [&](std::size_t first) {
    first = std::min(first, features.size);
    return Span<const FeatureId>{
        features.data + first,
        std::min(reader_.batch_size(), features.size - first),
    };
  };
  reader_.announce(batch_from(0));
  bool varies = false;
  for (std::size_t first = 0; first < features.size; first += reader_.batch_size()) {
    const Span<const FeatureId> batch = batch_from(first);
    NodeColumn* columns = read(batch);
    reader_.announce(batch_from(first + batch.size));
    if (splitter_ == Splitter::random) {
      varies |= offer_at_random(batch, columns);
    } else if (are_plain(batch, columns)) {
      varies |= offer_plain(batch, columns);
    } else {
      for (std::size_t j = 0; j < batch.size; ++j) varies |= offer_feature(batch[j], columns[j]);
    }
    search_offers();
  }
  return varies;
}

// Whether the columns can be searched as they are.
bool SplitFinder::are_plain(Span<const FeatureId> features, const NodeColumn* columns) const {
  const GrowOptions& options = problem_->options;
  if (splitter_ == Splitter::oblique || !options.categorical.empty()) return false;
  if (!options.monotonic.empty()) return false;
  if (has_plain_table_) return true;
  bool needs_care = false;
  for (std::size_t j = 0; j < features.size; ++j) {
    const Column& described = problem_->table.columns[features[j]];
    needs_care |= holds_missing(described, columns[j]);
    needs_care |= is_blurred(described, columns[j]);
  }
  return !needs_care;
}

// What `offer_feature` does, but free of branches: which columns are constant cannot be predicted.
bool SplitFinder::offer_plain(Span<const FeatureId> features, const NodeColumn* columns) {
  std::size_t count = 0;
  std::size_t n_long = n_long_;
  for (std::size_t j = 0; j < features.size; ++j) {
    const Code span = columns[j].range.high - columns[j].range.low;
    columns_[count] = columns[j];
    candidates_[count] = {NodeKind::threshold, features[j]};
    long_features_[n_long] = features[j];
    count += static_cast<std::size_t>(span > 0);
    n_long += static_cast<std::size_t>(span > kSpreadCuts);
    draw_.mark(&features[j], span == 0);
  }
  n_offers_ = count;
  n_long_ = n_long;
  return count > 0;
}

bool SplitFinder::offer_at_random(Span<const FeatureId> features, NodeColumn* columns) {
  bool varies = false;
  for (std::size_t j = 0; j < features.size; ++j) {
    const FeatureId feature = features[j];
    if (problem_->options.is_categorical(feature)) {
      varies |= offer_feature(features[j], columns[j]);
      continue;
    }
    NodeColumn& column = columns_[n_offers_] = columns[j];
    const auto [threshold, missing] = random_cuts_.draw(feature, node_->node(), column, rng_);
    if (std::isnan(threshold)) {
      draw_.mark(&features[j], true);
      continue;
    }
    column.sign = problem_->options.sign_of(feature);
    candidates_[n_offers_++] = {NodeKind::threshold, feature, missing, threshold};
    varies = true;
  }
  return varies;
}

// `feature` lies in the list that was drawn. Returns whether it is usable.
bool SplitFinder::offer_feature(const FeatureId& feature, NodeColumn& column) {
  const Column& described = problem_->table.columns[feature];
  const bool has_levels = problem_->options.is_categorical(feature);
  if (!has_levels && is_blurred(described, column)) return offer_exact_ranks(feature, column);
  if (column.range.low == column.range.high) {
    draw_.mark(&feature, true);
    return false;
  }
  if (has_levels) return try_levels(feature, column);
  if (splitter_ == Splitter::oblique && offer_projection(feature)) return true;
  if (column.range.high - column.range.low > kSpreadCuts) long_features_[n_long_++] = feature;
  offer_numbers(feature, column);
  return true;
}

void SplitFinder::offer_numbers(FeatureId feature, const NodeColumn& column) {
  if (holds_missing(problem_->table.columns[feature], column)) {
    offer_with_missing({NodeKind::threshold, feature}, column);
  } else {
    offer({NodeKind::threshold, feature}, column);
  }
}

bool SplitFinder::offer_exact_ranks(const FeatureId& feature, const NodeColumn& column) {
  const int count = node_->node().count;
  NodeColumn ranks{scratch_codes_.at_least(count + kPadding), count, nullptr, {}, 0, 0};
  const bool has_missing = holds_missing(problem_->table.columns[feature], column);
  sharpener_.rank_all(feature, node_->node(), ranks);
  // Its ranks are not those that a second reading would give.
  n_reads_and_searches_ += 2;
  if (ranks.range.low == ranks.range.high) {
    draw_.mark(&feature, true);
    return false;
  }
  if (has_missing) {
    offer_with_missing({NodeKind::threshold, feature}, ranks);
  } else {
    offer_copy({NodeKind::threshold, feature}, ranks);
  }
  return true;
}

void SplitFinder::offer_copy(const Candidate& candidate, const NodeColumn& column) {
  NodeColumn copy = make_column();
  std::copy_n(column.codes, column.count, copy.codes);
  copy.range = column.range;
  offer(candidate, copy);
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
    offer_copy({NodeKind::oblique, lead}, sums);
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
    // NaN is set against all else just once, or the two offers would tie there.
    recoded.cut = low;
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
  NodeColumn ranks = make_column();
  level_order_.rank(ranks.codes);
  ranks.range = {0, level_order_.n_levels() - 1};
  if (splitter_ == Splitter::random) ranks.cut = static_cast<Code>(rng_.below(ranks.range.high));
  offer({NodeKind::subset, feature}, ranks);
  search_offers(standing.share);
  return standing.is_credible;
}

void SplitFinder::look_again() {
  if (n_long_ == 0) return;
  if (n_reads_and_searches_ == 2) {
    n_offers_ = n_last_offers_;
    search_offers();
    return;
  }
  for (std::size_t first = 0; first < n_long_; first += reader_.batch_size()) {
    const std::size_t count = std::min(reader_.batch_size(), n_long_ - first);
    const NodeColumn* columns = read({&long_features_[first], count});
    for (std::size_t j = 0; j < count; ++j) offer_numbers(long_features_[first + j], columns[j]);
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

void SplitFinder::offer(const Candidate& candidate, const NodeColumn& column) {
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
  n_last_offers_ = std::exchange(n_offers_, 0);
  const Span<const NodeColumn> columns{columns_.data(), n_last_offers_};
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

}  // namespace gapforest
