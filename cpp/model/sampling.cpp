#include "model/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/random.hpp"

namespace gapforest {
namespace {

// As scikit-learn's "balanced": within each output, every class in the bag gets the same total.
void balance_classes(const Targets& targets, const RowOrder& order, Bag& bag) {
  const Outputs& outputs = targets.outputs;
  std::vector<double> totals(outputs.n_slots());
  const double n_draws = std::accumulate(bag.weights.begin(), bag.weights.end(), 0.0);
  for (std::size_t i = 0; i < bag.rows.size(); ++i) {
    for (std::size_t output = 0; output < outputs.count(); ++output) {
      totals[targets.slot(order.rows[bag.rows[i]], output)] += bag.weights[i];
    }
  }
  for (std::size_t output = 0; output < outputs.count(); ++output) {
    const auto n_present = static_cast<double>(std::count_if(
        totals.begin() + outputs.first_slot[output],
        totals.begin() + outputs.first_slot[output + 1], [](double total) { return total > 0; }));
    for (std::size_t i = 0; i < bag.rows.size(); ++i) {
      const double total = totals[targets.slot(order.rows[bag.rows[i]], output)];
      bag.weights[i] *= n_draws / (n_present * total);
    }
  }
  // One factor an output: hundreds of outputs can take their product out of range.
  for (const double weight : bag.weights) {
    require(weight > 1e-100 && weight < 1e100,
            "class_weight='balanced_subsample' overflows with this many outputs.");
  }
}

}  // namespace

RowOrder::RowOrder(std::vector<RowId> ordered_rows, std::size_t n_all_rows)
    : rows(std::move(ordered_rows)), number_of(n_all_rows, -1) {
  for (std::size_t i = 0; i < rows.size(); ++i) number_of[rows[i]] = static_cast<RowId>(i);
}

Sampling::Sampling(Scheme scheme, std::size_t n_rows, std::size_t n_draws,
                   std::vector<double> weights, bool balance)
    : scheme_(scheme),
      n_rows_(n_rows),
      n_draws_(n_draws),
      weights_(std::move(weights)),
      balance_(balance) {
  require(n_rows_ >= 1 && n_rows_ <= kMaxRows, "The number of rows must be 1 to 1,000,000,000.");
  require(n_draws_ >= 1 && n_draws_ <= kMaxRows,
          "max_samples must come to between 1 and 1,000,000,000 draws.");
  require(weights_.empty() || weights_.size() == n_rows_, "There must be one weight a row.");
  std::size_t n_positive = weights_.empty() ? n_rows_ : 0;
  for (const double weight : weights_) {
    require(std::isfinite(weight) && weight >= 0, "Weights must be finite and not negative.");
    n_positive += static_cast<std::size_t>(weight > 0);
  }
  require(n_positive > 0, "At least one row must have a weight above zero.");
  require(scheme_ != Scheme::without_replacement || n_draws_ <= n_positive,
          "max_samples exceeds the number of rows with a weight above zero.");
  if (scheme_ == Scheme::with_replacement && !weights_.empty()) build_alias_table();
}

void Sampling::build_alias_table() {
  const std::vector<RowId> rows = positive_rows();
  const double mean =
      std::accumulate(weights_.begin(), weights_.end(), 0.0) / static_cast<double>(rows.size());
  std::vector<std::size_t> light;
  std::vector<std::size_t> heavy;
  for (const RowId row : rows) {
    const double share = weights_[row] / mean;
    (share < 1 ? light : heavy).push_back(alias_table_.size());
    alias_table_.push_back({share, row, row});
  }
  while (!light.empty() && !heavy.empty()) {
    AliasCell& taker = alias_table_[light.back()];
    AliasCell& giver = alias_table_[heavy.back()];
    light.pop_back();
    taker.alias = giver.row;
    giver.share -= 1 - taker.share;
    if (giver.share < 1) {
      light.push_back(heavy.back());
      heavy.pop_back();
    }
  }
}

bool Sampling::has_whole_weights(double limit) const {
  if (balance_) return false;
  if (scheme_ != Scheme::all_rows) return static_cast<double>(n_draws_) <= limit;
  if (weights_.empty()) return static_cast<double>(n_rows_) <= limit;
  return std::accumulate(weights_.begin(), weights_.end(), 0.0) <= limit &&
         std::all_of(weights_.begin(), weights_.end(),
                     [](double weight) { return weight == std::floor(weight); });
}

std::vector<RowId> Sampling::positive_rows() const {
  std::vector<RowId> rows;
  rows.reserve(n_rows_);
  for (std::size_t row = 0; row < n_rows_; ++row) {
    if (weights_.empty() || weights_[row] > 0) rows.push_back(static_cast<RowId>(row));
  }
  return rows;
}

std::vector<RowId> Sampling::distinct_draws(std::uint64_t tree_seed) const {
  Rng rng(tree_seed, Stream::bag);
  std::vector<RowId> rows;
  if (weights_.empty()) {
    // Floyd's algorithm makes one draw a chosen row, however many there are to choose from.
    std::vector<bool> taken(n_rows_);
    for (std::size_t last = n_rows_ - n_draws_; last < n_rows_; ++last) {
      const std::size_t drawn = rng.below(last + 1);
      rows.push_back(static_cast<RowId>(taken[drawn] ? last : drawn));
      taken[rows.back()] = true;
    }
    return rows;
  }
  // The first to arrive in a race with exponential times are a weighted sample.
  std::vector<std::pair<double, RowId>> race;
  for (const RowId row : positive_rows()) {
    race.emplace_back(-std::log(1 - rng.uniform()) / weights_[row], row);
  }
  const auto finish = race.begin() + static_cast<std::ptrdiff_t>(n_draws_);
  std::partial_sort(race.begin(), finish, race.end());
  for (std::size_t i = 0; i < n_draws_; ++i) rows.push_back(race[i].second);
  return rows;
}

template <class Use>
void Sampling::for_each_draw(std::uint64_t tree_seed, Use use) const {
  if (scheme_ != Scheme::with_replacement) {
    const bool takes_all = scheme_ == Scheme::all_rows;
    for (const RowId row : takes_all ? positive_rows() : distinct_draws(tree_seed)) use(row);
    return;
  }
  Rng rng(tree_seed, Stream::bag);
  if (alias_table_.empty()) {
    for (std::size_t i = 0; i < n_draws_; ++i) use(static_cast<RowId>(rng.below(n_rows_)));
    return;
  }
  for (std::size_t i = 0; i < n_draws_; ++i) {
    const auto [index, fraction] = rng.below_and_fraction(alias_table_.size());
    const AliasCell& cell = alias_table_[index];
    use(fraction < cell.share ? cell.row : cell.alias);
  }
}

std::vector<RowId> Sampling::draws(std::uint64_t tree_seed) const {
  std::vector<RowId> rows;
  for_each_draw(tree_seed, [&](RowId row) { rows.push_back(row); });
  return rows;
}

std::vector<RowId> Sampling::reachable_rows(const std::vector<std::uint64_t>& seeds) const {
  // Past a few draws a row nearly all are reached, and finding the others would not pay.
  constexpr std::size_t kDrawsPerRow = 4;
  if (scheme_ == Scheme::all_rows || seeds.size() * n_draws_ > kDrawsPerRow * n_rows_) {
    return positive_rows();
  }
  std::vector<bool> reached(n_rows_);
  for (const std::uint64_t seed : seeds) {
    for_each_draw(seed, [&](RowId row) { reached[row] = true; });
  }
  std::vector<RowId> rows;
  for (std::size_t row = 0; row < n_rows_; ++row) {
    if (reached[row]) rows.push_back(static_cast<RowId>(row));
  }
  return rows;
}

void Sampling::fill_bag(std::uint64_t tree_seed, const Targets& targets, const RowOrder& order,
                        Bag& bag) const {
  const std::size_t n_ordered = order.rows.size();
  bag.weights.resize(n_ordered);
  // `rows` holds the counts first; the compaction below never overtakes its own reading.
  if (scheme_ == Scheme::all_rows) {
    bag.rows.assign(n_ordered, 1);
  } else {
    bag.rows.assign(n_ordered, 0);
    for_each_draw(tree_seed, [&](RowId row) { ++bag.rows[order.number_of[row]]; });
  }
  const bool has_own_weights = scheme_ == Scheme::all_rows && !weights_.empty();
  std::size_t size = 0;
  for (std::size_t i = 0; i < n_ordered; ++i) {
    const double weight = has_own_weights ? weights_[order.rows[i]] : bag.rows[i];
    bag.rows[size] = static_cast<RowId>(i);
    bag.weights[size] = weight;
    size += static_cast<std::size_t>(weight > 0);
  }
  bag.rows.resize(size);
  bag.weights.resize(size);
  if (balance_) balance_classes(targets, order, bag);
}

std::vector<FeatureId> draw_subspace(std::uint64_t tree_seed, std::size_t n_features,
                                     std::size_t count) {
  require(count >= 1 && count <= n_features, "A tree must see between one feature and all.");
  std::vector<FeatureId> features(n_features);
  std::iota(features.begin(), features.end(), 0);
  if (count == n_features) return features;
  Rng(tree_seed, Stream::subspace)
      .shuffle_front(Span<FeatureId>{features.data(), n_features}, count);
  features.resize(count);
  std::sort(features.begin(), features.end());
  return features;
}

}  // namespace gapforest
