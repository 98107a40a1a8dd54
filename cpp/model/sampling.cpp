#include "model/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/random.hpp"
#include "simd/logarithm.hpp"

namespace gapforest::model {
namespace {

// As scikit-learn's "balanced": within each output, every class in the bag gets the same total.
// If there are `counted_draws`, the classes are weighed by those alone, without the rows' weights.
void balance_classes(const Targets& targets, const RowOrder& order, Span<const RowId> counted_draws,
                     Bag& bag) {
  const Outputs& outputs = targets.outputs;
  std::vector<double> totals(outputs.n_slots());
  double n_draws = 0;
  const auto add = [&](RowId row, double weight) {
    n_draws += weight;
    for (std::size_t output = 0; output < outputs.count(); ++output) {
      totals[targets.slot(row, output)] += weight;
    }
  };
  for (const RowId row : counted_draws) add(row, 1);
  if (counted_draws.size == 0) {
    for (std::size_t i = 0; i < bag.rows.size(); ++i) add(order.rows[bag.rows[i]], bag.weights[i]);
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
                   std::vector<double> weights, bool balance, const std::vector<RowId>& groups,
                   std::vector<RowId> stored_draws)
    : scheme_(scheme),
      n_rows_(n_rows),
      n_draws_(n_draws),
      weights_(std::move(weights)),
      balance_(balance),
      stored_draws_(std::move(stored_draws)) {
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
  require((scheme_ == Scheme::stored) != stored_draws_.empty(),
          "Draws must be given for stored bags, and for no others.");
  if (!groups.empty()) index_groups(groups);
  if (scheme_ == Scheme::stored) check_stored_draws();
  if (scheme_ == Scheme::with_replacement && !weights_.empty() && groups.empty()) {
    build_alias_table();
  }
  draws_weightless_rows_ = n_positive < n_rows_ && (!groups.empty() || scheme_ == Scheme::stored);
}

void Sampling::index_groups(const std::vector<RowId>& groups) {
  constexpr const char* kMisnumbered = "Groups must be numbered from 0, with none skipped.";
  require(scheme_ == Scheme::with_replacement, "Groups need bootstrap=True.");
  require(groups.size() == n_rows_, "There must be one group a row.");
  const auto [lowest, highest] = std::minmax_element(groups.begin(), groups.end());
  require(*lowest == 0 && static_cast<std::size_t>(*highest) < n_rows_, kMisnumbered);
  group_offsets_.resize(*highest + 2);
  for (const RowId group : groups) ++group_offsets_[group + 1];
  require(std::count(group_offsets_.begin(), group_offsets_.end(), 0) == 1, kMisnumbered);
  std::partial_sum(group_offsets_.begin(), group_offsets_.end(), group_offsets_.begin());
  std::vector<RowId> next = group_offsets_;
  group_rows_.resize(n_rows_);
  for (std::size_t row = 0; row < n_rows_; ++row) {
    group_rows_[next[groups[row]]++] = static_cast<RowId>(row);
  }
  require(mean_rows_drawn() <= kMaxRows,
          "max_samples groups must come to at most 1,000,000,000 rows.");
}

void Sampling::check_stored_draws() const {
  require(stored_draws_.size() % n_draws_ == 0, "Every stored bag must have n_draws draws.");
  require(std::all_of(stored_draws_.begin(), stored_draws_.end(),
                      [&](RowId row) { return static_cast<std::size_t>(row) < n_rows_; }),
          "A stored bag names a row that does not exist.");
  for (std::size_t tree = 0; tree < stored_draws_.size() / n_draws_; ++tree) {
    const Span<const RowId> rows = stored_bag(tree);
    require(std::any_of(rows.begin(), rows.end(), [&](RowId row) { return weight_of(row) > 0; }),
            "A stored bag has no row with a weight above zero.");
  }
}

bool Sampling::weights_multiply_counts() const {
  return !weights_.empty() &&
         (scheme_ == Scheme::all_rows || scheme_ == Scheme::stored || n_groups() > 0);
}

std::size_t Sampling::mean_rows_drawn() const {
  if (scheme_ == Scheme::all_rows) return n_rows_;
  return n_groups() == 0 ? n_draws_ : divide_up(n_draws_ * n_rows_, n_groups());
}

Span<const RowId> Sampling::rows_of_group(std::size_t group) const {
  const auto size = static_cast<std::size_t>(group_offsets_[group + 1] - group_offsets_[group]);
  return {&group_rows_[group_offsets_[group]], size};
}

Span<const RowId> Sampling::stored_bag(std::uint64_t tree_seed) const {
  require(tree_seed < stored_draws_.size() / n_draws_, "No bag is stored for one of the trees.");
  return {&stored_draws_[tree_seed * n_draws_], n_draws_};
}

double Sampling::total_weight(Span<const RowId> rows) const {
  return std::accumulate(rows.begin(), rows.end(), 0.0,
                         [&](double total, RowId row) { return total + weight_of(row); });
}

// Each cell holds one mean weight. A row lighter than that is topped up from a heavier one.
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

// A bound on the total weight of any bag, before its classes are balanced.
double Sampling::max_bag_weight() const {
  if (scheme_ == Scheme::all_rows) {
    return weights_.empty() ? static_cast<double>(n_rows_)
                            : std::accumulate(weights_.begin(), weights_.end(), 0.0);
  }
  double max_draw_weight =
      weights_multiply_counts() ? *std::max_element(weights_.begin(), weights_.end()) : 1;
  for (std::size_t group = 0; group < n_groups(); ++group) {
    max_draw_weight = std::max(max_draw_weight, total_weight(rows_of_group(group)));
  }
  return max_draw_weight * static_cast<double>(n_draws_);
}

bool Sampling::has_whole_weights(double limit) const {
  const auto is_whole = [](double weight) { return weight == std::floor(weight); };
  return !balance_ && max_bag_weight() <= limit &&
         (!weights_multiply_counts() || std::all_of(weights_.begin(), weights_.end(), is_whole));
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
    // Floyd's algorithm needs one random number for each chosen row, however many rows there are.
    std::vector<bool> taken(n_rows_);
    for (std::size_t last = n_rows_ - n_draws_; last < n_rows_; ++last) {
      const std::size_t drawn = rng.below(last + 1);
      rows.push_back(static_cast<RowId>(taken[drawn] ? last : drawn));
      taken[rows.back()] = true;
    }
    return rows;
  }
  // Efraimidis and Spirakis: give each row an exponential time at the rate of its weight. The
  // earliest rows are a weighted sample without replacement.
  std::vector<std::pair<double, RowId>> race;
  for (const RowId row : positive_rows()) {
    race.emplace_back(simd::log_of_ratio(1.0, 1 - rng.uniform()) / weights_[row], row);
  }
  const auto finish = race.begin() + static_cast<std::ptrdiff_t>(n_draws_);
  std::partial_sort(race.begin(), finish, race.end());
  for (std::size_t i = 0; i < n_draws_; ++i) rows.push_back(race[i].second);
  return rows;
}

template <class Use>
void Sampling::draw_rows(std::uint64_t tree_seed, Use use) const {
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

template <class Use>
void Sampling::draw_groups(std::uint64_t tree_seed, Use use) const {
  Rng rng(tree_seed, Stream::bag);
  // A bag that weighs nothing cannot train a tree. So a copy of the generator tries bags out, and
  // the generator skips those.
  for (bool has_weight = !draws_weightless_rows_; !has_weight;) {
    Rng trial = rng;
    for (std::size_t i = 0; i < n_draws_ && !has_weight; ++i) {
      has_weight = total_weight(rows_of_group(trial.below(n_groups()))) > 0;
    }
    if (!has_weight) rng = trial;
  }
  for (std::size_t i = 0; i < n_draws_; ++i) {
    for (const RowId row : rows_of_group(rng.below(n_groups()))) use(row);
  }
}

template <class Use>
void Sampling::for_each_draw(std::uint64_t tree_seed, Use use) const {
  switch (scheme_) {
    case Scheme::all_rows:
      for (const RowId row : positive_rows()) use(row);
      break;
    case Scheme::with_replacement:
      n_groups() > 0 ? draw_groups(tree_seed, use) : draw_rows(tree_seed, use);
      break;
    case Scheme::without_replacement:
      for (const RowId row : distinct_draws(tree_seed)) use(row);
      break;
    case Scheme::stored:
      for (const RowId row : stored_bag(tree_seed)) use(row);
      break;
  }
}

std::vector<RowId> Sampling::draws(std::uint64_t tree_seed) const {
  std::vector<RowId> rows;
  for_each_draw(tree_seed, [&](RowId row) { rows.push_back(row); });
  return rows;
}

// For a small bag: the time does not depend on the number of rows in the table.
void Sampling::count_by_sorting(std::uint64_t tree_seed, const RowOrder& order, Bag& bag) const {
  bag.rows.clear();
  for_each_draw(tree_seed, [&](RowId row) {
    if (!draws_weightless_rows_ || weights_[row] > 0) bag.rows.push_back(order.number_of[row]);
  });
  std::sort(bag.rows.begin(), bag.rows.end());
  bag.weights.clear();
  for (std::size_t i = 0; i < bag.rows.size(); ++i) {
    if (i == 0 || bag.rows[i] != bag.rows[i - 1]) bag.weights.push_back(0);
    ++bag.weights.back();
  }
  bag.rows.erase(std::unique(bag.rows.begin(), bag.rows.end()), bag.rows.end());
}

// For a large bag: a counter for every row of the table.
void Sampling::count_in_place(std::uint64_t tree_seed, const RowOrder& order, Bag& bag) const {
  const std::size_t n_ordered = order.rows.size();
  // Counts are indexed by source row, so that a draw makes just one random access, and are bytes,
  // so that they stay in the cache. A count that would pass 255 restarts at 1, and is noted in
  // `wrapped`.
  std::vector<std::uint8_t> counts(n_rows_);
  std::vector<RowId> wrapped;
  for_each_draw(tree_seed, [&, bytes = counts.data(), checks = draws_weightless_rows_](RowId row) {
    if ((checks && weights_[row] <= 0) || ++bytes[row] != 0) return;
    bytes[row] = 1;
    wrapped.push_back(row);
  });
  bag.rows.resize(n_ordered);
  bag.weights.resize(n_ordered);
  std::size_t size = 0;
  for (std::size_t i = 0; i < n_ordered; ++i) {
    const std::uint8_t count = counts[order.rows[i]];
    bag.rows[size] = static_cast<RowId>(i);
    bag.weights[size] = count;
    size += static_cast<std::size_t>(count > 0);
  }
  bag.rows.resize(size);
  bag.weights.resize(size);
  for (const RowId row : wrapped) {
    const auto place = std::lower_bound(bag.rows.begin(), bag.rows.end(), order.number_of[row]);
    bag.weights[place - bag.rows.begin()] += std::numeric_limits<std::uint8_t>::max();
  }
}

void Sampling::fill_bag(std::uint64_t tree_seed, const Targets& targets, const RowOrder& order,
                        Bag& bag) const {
  // Sorting a draw costs about as much as passing over this many rows.
  constexpr std::size_t kRowsPerSortedDraw = 32;
  if (mean_rows_drawn() * kRowsPerSortedDraw < order.rows.size()) {
    count_by_sorting(tree_seed, order, bag);
  } else {
    count_in_place(tree_seed, order, bag);
  }
  if (weights_multiply_counts()) {
    for (std::size_t i = 0; i < bag.rows.size(); ++i) {
      bag.weights[i] *= weights_[order.rows[bag.rows[i]]];
    }
  }
  if (!balance_) return;
  // Stored bags are scikit-learn's, which balances the draws before it applies the weights.
  const bool is_stored = scheme_ == Scheme::stored;
  balance_classes(targets, order, is_stored ? stored_bag(tree_seed) : Span<const RowId>{}, bag);
}

void mark_drawn_rows(const Forest& forest, const Sampling& sampling, const Execution& execution,
                     const RowLeaves& leaves) {
  require(sampling.n_rows() == leaves.n_rows, "The leaf samples belong to other training data.");
  parallel_for(execution, forest.size(), [&](Tasks& tasks) {
    while (const auto tree = tasks.next()) {
      RowLeaves::Cell* cells = leaves.of_tree(*tree);
      for (const RowId row : sampling.draws(forest[*tree].seed)) {
        cells[row] = RowLeaves::pack(RowLeaves::leaf(cells[row]), true);
      }
    }
  });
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

}  // namespace gapforest::model
