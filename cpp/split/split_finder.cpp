#include "split/split_finder.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "split/screen_kernels.hpp"

namespace gapforest::split {
namespace {

std::unique_ptr<CutSearch> choose_search(const Problem& problem) {
  return screens(problem) ? make_screen_search(problem) : make_sweep_search(problem);
}

bool holds_missing(const data::Column& described, const NodeColumn& column) {
  return described.has_missing && column.range.low == data::kMissingCode;
}

constexpr Code kFewCodes = 4;

// Whether merged ranks may hide most of what the column has to tell in the node.
bool is_blurred(const data::Column& described, const NodeColumn& column) {
  const auto [low, high] = column.range;
  if (!described.merges_values) return false;
  if (!holds_missing(described, column)) return column.count > 0 && high - low < kFewCodes;
  const auto is_near = [top = high](Code code) {
    return code == data::kMissingCode || top - code < kFewCodes;
  };
  return std::all_of(column.codes, column.codes + column.count, is_near);
}

bool any_column(const data::Table& table, bool data::Column::* flag) {
  return std::any_of(table.columns.begin(), table.columns.end(), std::mem_fn(flag));
}

}  // namespace

SplitFinder::SplitFinder(const Problem& problem, Tasks& tasks)
    : reader_(problem),
      projector_(problem),
      problem_(&problem),
      tasks_(&tasks),
      search_(choose_search(problem)),
      splitter_(problem.options.splitter),
      allow_lists_(search_->takes_lists() && problem.options.categorical.empty()),
      has_missing_(any_column(problem.table, &data::Column::has_missing)),
      merges_values_(any_column(problem.table, &data::Column::merges_values)),
      level_order_(problem),
      random_cuts_(problem),
      sharpener_(problem),
      long_features_(problem.table.columns.size()) {}

void SplitFinder::start(std::uint64_t tree_seed, std::uint64_t seed) {
  const std::size_t n_features = problem_->table.columns.size();
  const std::size_t count = std::min(n_features, problem_->options.max_features_per_tree);
  std::vector<FeatureId> features = model::draw_subspace(tree_seed, n_features, count);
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
  offers_.count = node.node().count;
  reader_.start_node(node.node());
  search_->start_node(node, limits);
  if (splitter_ == Splitter::random) random_cuts_.start_node(node.node(), rng_);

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
    const Span<const FeatureId> some = batch_from(first);
    Batch& batch = read(some);
    if (first + some.size < features.size) reader_.announce(batch_from(first + some.size));
    constant_ = 0;
    if (splitter_ == Splitter::random) {
      varies |= try_at_random(batch);
    } else {
      varies |= is_plain(batch) ? try_plain(batch) : try_with_care(batch);
    }
    draw_.mark_constant(some.data, constant_);
  }
  return varies;
}

// Whether the columns can be searched as they are.
bool SplitFinder::is_plain(const Batch& batch) const {
  if (splitter_ == Splitter::oblique || !problem_->options.categorical.empty()) return false;
  const Kernels& kernels = *problem_->kernels;
  ColumnSet suspects = has_missing_ ? kernels.starting_at_missing(batch) : 0;
  if (merges_values_) suspects |= ~kernels.spanning(batch, kFewCodes - 1);
  bool needs_care = false;
  for_each_column(suspects & first_columns(batch.size), [&](int j) {
    const data::Column& described = problem_->table.columns[batch.features[j]];
    needs_care =
        needs_care || holds_missing(described, batch[j]) || is_blurred(described, batch[j]);
  });
  return !needs_care;
}

// What `try_with_care` does, with no work for each column.
bool SplitFinder::try_plain(const Batch& batch) {
  const ColumnSet varying = problem_->kernels->spanning(batch, 0);
  constant_ = first_columns(batch.size) & ~varying;
  if (search_->may_look_again()) {
    for_each_column(problem_->kernels->spanning(batch, kSpreadCuts),
                    [&](int j) { long_features_[n_long_++] = batch.features[j]; });
  }
  search(batch, varying);
  return varying != 0;
}

bool SplitFinder::try_with_care(const Batch& batch) {
  bool varies = false;
  for (int j = 0; j < batch.size; ++j) varies |= offer_feature(batch, j);
  search_offers();
  return varies;
}

bool SplitFinder::try_at_random(Batch& batch) {
  bool varies = false;
  // Neighbouring columns of numbers are searched together, so that all keep their order.
  const auto try_numbers = [&](int begin, int end) {
    if (begin == end) return;
    const ColumnSet columns = first_columns(end) & ~first_columns(begin);
    const ColumnSet varying = random_cuts_.draw(batch, columns);
    constant_ |= columns & ~varying;
    varies |= varying != 0;
    search(batch, varying);
  };
  int begin = 0;
  for (int j = 0; !problem_->options.categorical.empty() && j < batch.size; ++j) {
    if (!problem_->options.is_categorical(batch.features[j])) continue;
    try_numbers(std::exchange(begin, j + 1), j);
    varies |= offer_feature(batch, j);
  }
  try_numbers(begin, batch.size);
  return varies;
}

// Returns whether column j is usable.
bool SplitFinder::offer_feature(const Batch& batch, int j) {
  const FeatureId feature = batch.features[j];
  const NodeColumn column = batch[j];
  const bool has_levels = problem_->options.is_categorical(feature);
  const bool is_unclear = !has_levels && is_blurred(problem_->table.columns[feature], column);
  if (is_unclear && offer_exact_ranks(feature, column)) return true;
  if (is_unclear || column.range.low == column.range.high) {
    constant_ |= only(j);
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
    offer_with_missing({model::NodeKind::threshold, feature}, column);
  } else {
    offer({model::NodeKind::threshold, feature}, column);
  }
}

// Fails if the values are all the same.
bool SplitFinder::offer_exact_ranks(FeatureId feature, const NodeColumn& column) {
  const int count = node_->node().count;
  NodeColumn ranks{scratch_codes_.at_least(count + kPadding), count, nullptr, {}};
  const bool has_missing = holds_missing(problem_->table.columns[feature], column);
  sharpener_.rank_all(feature, node_->node(), ranks);
  // Its ranks are not those that a second reading would give.
  n_reads_and_searches_ += 2;
  if (ranks.range.low == ranks.range.high) return false;
  if (has_missing) {
    offer_with_missing({model::NodeKind::threshold, feature}, ranks);
  } else {
    offer_copy({model::NodeKind::threshold, feature}, ranks);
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
  const std::optional<model::Projection> projection = projector_.draw(lead, rng_);
  if (!projection) return false;
  projection_ = *projection;
  const int count = node_->node().count;
  NodeColumn sums{scratch_codes_.at_least(count + kPadding), count, nullptr, {}};
  projector_.encode(projection_, node_->node(), sums.codes);
  sums.range = problem_->kernels->range_of(sums.codes, count);
  if (sums.range.low == sums.range.high) return false;
  if (sums.range.low == data::kMissingCode) {
    offer_with_missing({model::NodeKind::oblique, lead}, sums);
  } else {
    offer_copy({model::NodeKind::oblique, lead}, sums);
  }
  return true;
}

// Offers NaN as the greatest value, and as the least.
void SplitFinder::offer_with_missing(Candidate candidate, const NodeColumn& column) {
  const Code* codes = column.codes;
  const Code low =
      codes[problem_->kernels->neighbours(codes, column.count, data::kMissingCode).right];
  const Code high = column.range.high;
  const auto offer_as = [&](Code missing) {
    NodeColumn recoded = make_column();
    recoded.range = {std::min(low, missing), std::max(high, missing)};
    std::transform(codes, codes + column.count, recoded.codes,
                   [=](Code code) { return code == data::kMissingCode ? missing : code; });
    candidate.missing = missing;
    // NaN is set against all else just once, or the two offers would tie there.
    offer(candidate, recoded, low);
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
  const auto cut = splitter_ == Splitter::random ? rng_.below(ranks.range.high) : 0;
  offer({model::NodeKind::subset, feature}, ranks, static_cast<Code>(cut));
  search_offers(standing.share);
  return standing.is_credible;
}

void SplitFinder::look_again() {
  if (n_long_ == 0) return;
  if (n_reads_and_searches_ == 2) {
    search(*last_batch_, last_columns_);
    return;
  }
  for (std::size_t first = 0; first < n_long_; first += reader_.batch_size()) {
    const std::size_t count = std::min(reader_.batch_size(), n_long_ - first);
    const Batch& batch = read({&long_features_[first], count});
    for (int j = 0; j < batch.size; ++j) offer_numbers(batch.features[j], batch[j]);
    search_offers();
  }
}

// Room for the codes of the next offer.
NodeColumn SplitFinder::make_column() {
  if (n_offers_ == reader_.batch_size()) search_offers();
  secure_best();
  const std::size_t stride = reader_.stride();
  Code* codes = made_codes_.at_least((reader_.batch_size() * stride) + kPadding);
  return {codes + (n_offers_ * stride), node_->node().count, nullptr, {}};
}

void SplitFinder::offer(const Candidate& candidate, const NodeColumn& column, Code cut) {
  if (n_offers_ == reader_.batch_size()) search_offers();
  const auto j = static_cast<int>(n_offers_++);
  if (candidate.kind == model::NodeKind::oblique) projections_[j] = projection_;
  candidates_[j] = candidate;
  offers_.set(j, column);
  offers_.features[j] = candidate.feature;
  offers_.cuts[j] = cut;
}

void SplitFinder::search_offers(double share) {
  if (n_offers_ == 0) return;
  offers_.size = static_cast<int>(std::exchange(n_offers_, 0));
  search(offers_, first_columns(offers_.size), share);
}

// Only `share` of their gains competes.
void SplitFinder::search(const Batch& batch, ColumnSet columns, double share) {
  if (columns == 0) return;
  ++n_reads_and_searches_;
  last_batch_ = &batch;
  last_columns_ = columns;
  const bool is_random = splitter_ == Splitter::random;
  const Cut cut =
      is_random ? search_->best_given_cut(batch, columns) : search_->best_cut(batch, columns);
  if (cut.gain * share <= best_.merit) return;
  const int j = cut.column;
  Candidate candidate{model::NodeKind::threshold, batch.features[j]};
  if (&batch == &offers_) {
    candidate = candidates_[j];
    if (candidate.kind == model::NodeKind::oblique) best_projection_ = projections_[j];
  } else if (is_random) {
    const RandomCut drawn = random_cuts_.describe(batch, j);
    candidate.missing = drawn.missing;
    candidate.threshold = drawn.threshold;
  }
  best_ = {cut, share, cut.gain * share, candidate, batch[j]};
  best_is_secure_ = false;
}

Batch& SplitFinder::read(Span<const FeatureId> features) {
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

}  // namespace gapforest::split
