#include "split/candidates/level_order.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>
#include <utility>

namespace gapforest::split {
namespace {

using task::SlotValue;

// The most classes or outputs to order by. Each costs a pass over the rows.
constexpr std::size_t kMaxSlots = 8;

// Where every row has its own level, the explained share equals chance but for rounding.
constexpr double kRounding = 1e-6;

using Direction = std::array<double, kMaxSlots>;

// The leading eigenvector of a covariance matrix of `size` rows, by the power method.
Direction main_axis(const std::array<Direction, kMaxSlots>& covariance, std::size_t size) {
  // Where this has not converged, the axes that it mixes are nearly as good as each other.
  constexpr int kSteps = 6;
  std::size_t widest = 0;
  for (std::size_t i = 1; i < size; ++i) {
    if (covariance[i][i] > covariance[widest][widest]) widest = i;
  }
  Direction axis{};
  axis[widest] = 1;
  const double scale = covariance[widest][widest];
  for (int step = 0; step < kSteps && scale > 0; ++step) {
    const Direction last = axis;
    for (std::size_t i = 0; i < size; ++i) {
      axis[i] = std::inner_product(last.begin(), last.end(), covariance[i].begin(), 0.0) / scale;
    }
  }
  return axis;
}

}  // namespace

std::vector<double> levels_by_rank(const data::Table& table, FeatureId feature,
                                   const NodeRows& rows, const Code* ranks, int n_ranks) {
  // The table holds only codes, so each level is read from a row that has it.
  std::vector<data::TableCell> cells(n_ranks);
  for (int i = 0; i < rows.count; ++i) cells[ranks[i]] = {rows.numbers[i], feature};
  std::vector<double> levels;
  table.look_up(cells, levels);
  return levels;
}

GainDiscount LevelOrder::fit_node(const Responses& node, const Code* codes, Code highest,
                                  Rng& rng) {
  find_levels(node, codes, highest);
  if (is_totally_random(problem_->options)) {
    draw_keys(rng.bits());
    return {};
  }
  // Random halves of many levels are much alike, so extra trees would hardly learn from them. If
  // the levels are credible, extra trees order them too, and only the cut is random.
  const GainDiscount discount = discount_for(explained_share());
  if (problem_->options.has_random_cuts() && !discount.is_credible) {
    draw_keys(rng.bits());
  } else {
    project_means();
  }
  return discount;
}

std::optional<TreeDiscounts> LevelOrder::fit_tree(const Responses& root, const Code* codes,
                                                  Code highest,
                                                  const std::vector<GroupedRow>& grouped) {
  // A mistake here is repeated in every node of the tree, so the margin is wider than a node's.
  constexpr double kDeviations = 2;
  // A discount above this hardly changes a tree, and candidates without one are searched together.
  constexpr double kNegligible = 0.8;
  find_levels(root, codes, highest);
  const double explained = explained_share();
  const double discounted = discounted_share();
  const auto [mean, deviation] = chance();
  if (discounted > 0 && explained <= mean + (kDeviations * deviation) + kRounding) return {};
  const OwnShares own = shrink_means(grouped);
  if (discounted > 0 && own.of_rows >= 1 - kRounding) return {};
  project_means();
  if (discounted == 0) return TreeDiscounts{1, 1};
  const auto rounded = [&](double factor) {
    return factor > kNegligible ? 1
                                : std::max(factor, GainDiscount::last_resort(n_levels()).factor);
  };
  const double factor = own.of_groups < 1 ? 1 - (own.of_groups * discounted) : 0;
  return TreeDiscounts{rounded(factor), rounded((1 - own.of_groups) / (1 - own.of_rows))};
}

void LevelOrder::find_levels(const Responses& node, const Code* codes, Code highest) {
  node_ = &node;
  codes_ = codes;
  for (const LevelSums& level : levels_) place_of_[level.code] = -1;
  levels_.clear();
  place_of_.resize(std::max<std::size_t>(place_of_.size(), highest + 1), -1);
  rank_of_.resize(place_of_.size());
  const int count = node.rows->count;
  int* places = places_.at_least(count);
  int* place_of = place_of_.data();
  for (int i = 0; i < count; ++i) {
    int& place = place_of[codes[i]];
    if (place < 0) {
      place = n_levels();
      levels_.emplace_back().code = codes[i];
    }
    places[i] = place;
  }
}

// Weighs the levels, fills in `means_`, and returns the share of the variation that lies between
// the levels.
double LevelOrder::explained_share() {
  choose_slots();
  means_.resize(slots_.size() * levels_.size());
  Variation variation;
  for (std::size_t number = 0; number < slots_.size(); ++number) {
    double* means = &means_[number * levels_.size()];
    with_responses(number, [&](auto value) { add_values(value, means, variation); });
  }
  return variation.total > 0 ? variation.between / variation.total : 0;
}

// Of many classes or outputs, chooses those that vary the most. A class's indicator varies the
// more, the nearer it is to half the weight.
void LevelOrder::choose_slots() {
  slots_.assign(node_->values.begin(), node_->values.end());
  if (problem_->format.has_labels()) {
    const double half = node_->weight / 2;
    const auto key = [=](SlotValue entry) {
      return std::pair(std::abs(entry.value - half), entry.slot);
    };
    std::sort(slots_.begin(), slots_.end(),
              [=](SlotValue a, SlotValue b) { return key(a) < key(b); });
  } else if (slots_.size() > kMaxSlots) {
    std::sort(slots_.begin(), slots_.end(), [&](SlotValue a, SlotValue b) {
      return std::pair(-node_->losses[a.slot], a.slot) < std::pair(-node_->losses[b.slot], b.slot);
    });
  }
  const bool is_binary = problem_->format.is_sorted_by_class() && slots_.size() == 2;
  slots_.resize(is_binary ? 1 : std::min(slots_.size(), kMaxSlots));
}

// Calls use(value), where value(i) is the response of row i, centred so that little cancels.
template <class Use>
void LevelOrder::with_responses(std::size_t number, Use use) const {
  const std::vector<Slot>& first_slot = problem_->format.outputs.first_slot;
  const Slot slot = slots_[number].slot;
  const double centre = slots_[number].value;
  const auto first = std::upper_bound(first_slot.begin(), first_slot.end(), slot) - 1;
  const double* targets = node_->rows->targets(first - first_slot.begin());
  switch (problem_->format.traits().statistic) {
    case task::Statistic::class_weights: {
      const double label = slot - *first;
      const double share = centre / node_->weight;
      use([=](int i) { return static_cast<double>(targets[i] == label) - share; });
      break;
    }
    case task::Statistic::centred_sum:
    case task::Statistic::raw_sum:
      use([=](int i) { return targets[i] - centre; });
      break;
    case task::Statistic::median: {
      // Monotonic but bounded, so that outliers count for as little here as in the criterion.
      const double scale = node_->losses[slot] / node_->weight;
      if (scale == 0) return use([](int /*i*/) { return 0.0; });
      use([=](int i) { return (targets[i] - centre) / (std::abs(targets[i] - centre) + scale); });
      break;
    }
  }
}

template <class Value>
void LevelOrder::add_values(Value value, double* means, Variation& variation) {
  // An addition to a level waits for the one before it. Where levels have many rows each, the rows
  // therefore take turns among this many copies of the sums.
  constexpr std::size_t kCopies = 4;
  constexpr std::size_t kManyRows = 8;
  const NodeRows& rows = *node_->rows;
  const auto count = static_cast<std::size_t>(rows.count);
  const bool are_repeats = problem_->format.weights_are_repeats;
  const std::size_t n_copies = count >= kManyRows * levels_.size() && !are_repeats ? kCopies : 1;
  sums_.assign(n_copies * levels_.size(), {});
  Sums* sums = sums_.data();
  const int* places = places_.data();
  const double* weights = rows.weights;
  const double unit = 1 / node_->weight;
  for (std::size_t i = 0; i < count; ++i) {
    const double weight = weights[i];
    const double offset = value(static_cast<int>(i));
    sums[(places[i] * n_copies) + (i & (n_copies - 1))] +=
        {weight, weight * (weight * unit), weight * offset, weight * offset * offset};
  }
  double sum = 0;
  double squares = 0;
  double between = 0;
  for (std::size_t place = 0; place < levels_.size(); ++place) {
    Sums level = sums[place * n_copies];
    for (std::size_t copy = 1; copy < n_copies; ++copy) level += sums[(place * n_copies) + copy];
    levels_[place].weight = level.weight;
    // If weights are repeats, each row is `weight` rows of weight 1.
    levels_[place].squared_weights = are_repeats ? level.weight * unit : level.squared_weights;
    means[place] = level.responses / level.weight;
    sum += level.responses;
    squares += level.squares;
    between += level.responses * means[place];
  }
  const double of_mean = sum * (sum / node_->weight);
  variation.total += squares - of_mean;
  variation.between += between - of_mean;
}

// Numeric features gain by chance too: at their best cut as much as three degrees of freedom do,
// and at a random cut as much as one. That many levels go undiscounted; this is the share of the
// rest.
double LevelOrder::discounted_share() const {
  const double free_levels = problem_->options.has_random_cuts() ? 1 : 3;
  return std::max(1 - (free_levels / (n_levels() - 1)), 0.0);
}

LevelOrder::Chance LevelOrder::chance() const {
  // With n rows of equal weight in k levels, these are 1 / n and k / n. With unequal weights, they
  // go by Kish's effective sample size.
  double row_share = 0;
  double row_shares = 0;
  for (const LevelSums& level : levels_) {
    row_share += level.squared_weights / node_->weight;
    row_shares += level.squared_weights / level.weight;
  }
  if (row_share >= 1) return {0, 0};
  // The share has about a beta distribution, with these moments.
  const double mean = std::clamp((row_shares - row_share) / (1 - row_share), 0.0, 1.0);
  return {mean, std::sqrt(2 * mean * (1 - mean) * row_share / (1 + row_share))};
}

// Whatever the criterion, chance accounts for the same proportion of the best subset's gain as of
// `explained`, so the discount needs no unit.
GainDiscount LevelOrder::discount_for(double explained) const {
  const double discounted = discounted_share();
  if (discounted == 0) return {};
  // A wider margin would hide weak effects, and this one keeps useless columns harmless.
  const auto [mean, deviation] = chance();
  const double limit = mean + deviation;
  if (explained <= limit + kRounding) return GainDiscount::last_resort(n_levels());
  return {1 - (limit * discounted / explained), true};
}

// The part of the covariance of keys and responses that comes from each row's, or each group's,
// place in the key of its own level.
template <class Value>
double LevelOrder::own_part(Value value, const std::vector<double>& divisors,
                            const std::vector<GroupedRow>& grouped) const {
  const NodeRows& rows = *node_->rows;
  double own = 0;
  if (grouped.empty()) {
    const bool are_repeats = problem_->format.weights_are_repeats;
    for (int i = 0; i < rows.count; ++i) {
      const double part = (are_repeats ? 1 : rows.weights[i]) / divisors[places_[i]];
      own += rows.weights[i] * value(i) * value(i) * part;
    }
    return own;
  }
  // By level, the weighted responses of one group.
  std::vector<double> sums(levels_.size());
  for (auto begin = grouped.begin(), end = begin; begin != grouped.end(); begin = end) {
    for (; end != grouped.end() && end->group == begin->group; ++end) {
      sums[places_[end->index]] += rows.weights[end->index] * value(end->index);
    }
    for (auto row = begin; row != end; ++row) {
      const int place = places_[row->index];
      const double sum = std::exchange(sums[place], 0);
      own += sum * (sum / divisors[place]);
    }
  }
  return own;
}

// Shrinks `means_` towards the node's by one row.
LevelOrder::OwnShares LevelOrder::shrink_means(const std::vector<GroupedRow>& grouped) {
  std::vector<double> divisors;
  divisors.reserve(levels_.size());
  for (const LevelSums& level : levels_) {
    divisors.push_back(level.weight + (level.squared_weights / level.weight * node_->weight));
  }
  double covariance = 0;
  double of_rows = 0;
  double of_groups = 0;
  for (std::size_t number = 0; number < slots_.size(); ++number) {
    double* means = &means_[number * levels_.size()];
    // Not zero if the responses are centred on their median.
    double centre = 0;
    for (int place = 0; place < n_levels(); ++place) {
      centre += means[place] * (levels_[place].weight / node_->weight);
    }
    for (int place = 0; place < n_levels(); ++place) {
      const double sum = (means[place] - centre) * levels_[place].weight;
      means[place] = sum / divisors[place];
      covariance += sum * means[place];
    }
    with_responses(number, [&](auto value) {
      const auto centred = [&](int i) { return value(i) - centre; };
      of_rows += own_part(centred, divisors, {});
      if (!grouped.empty()) of_groups += own_part(centred, divisors, grouped);
    });
  }
  if (covariance <= 0) return {1, 1};
  return {of_rows / covariance, (grouped.empty() ? of_rows : of_groups) / covariance};
}

// Sets the keys. No order is best for several classes or outputs, but that along the levels' first
// principal component comes close (Coppersmith, Hong and Hosking 1999).
void LevelOrder::project_means() {
  const std::size_t size = slots_.size();
  if (size == 1) {
    keys_.swap(means_);
    return;
  }
  const auto mean = [&](std::size_t number, std::size_t place) {
    return means_[(number * levels_.size()) + place];
  };
  std::array<Direction, kMaxSlots> covariance{};
  for (std::size_t place = 0; place < levels_.size(); ++place) {
    for (std::size_t i = 0; i < size; ++i) {
      const double weighted = levels_[place].weight * mean(i, place);
      for (std::size_t j = 0; j < size; ++j) covariance[i][j] += weighted * mean(j, place);
    }
  }
  const Direction axis = main_axis(covariance, size);
  keys_.assign(levels_.size(), 0);
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t place = 0; place < levels_.size(); ++place)
      keys_[place] += axis[i] * mean(i, place);
  }
}

// Sets random keys. They are drawn in the order of the codes, and not from the codes themselves,
// which depend on which rows were encoded.
void LevelOrder::draw_keys(std::uint64_t seed) {
  std::sort(levels_.begin(), levels_.end(),
            [](const LevelSums& a, const LevelSums& b) { return a.code < b.code; });
  Rng rng(seed, Stream::splits);
  keys_.resize(levels_.size());
  for (double& key : keys_) key = rng.uniform();
}

void LevelOrder::write_ranks(Code* ranks) {
  order_.resize(levels_.size());
  for (int place = 0; place < n_levels(); ++place)
    order_[place] = {keys_[place], levels_[place].code};
  std::sort(order_.begin(), order_.end(), [](KeyedLevel a, KeyedLevel b) {
    return std::tie(a.key, a.code) < std::tie(b.key, b.code);
  });
  for (int rank = 0; rank < n_levels(); ++rank) rank_of_[order_[rank].code] = rank;
  const Code* rank_of = rank_of_.data();
  const Code* codes = codes_;
  for (int i = 0, count = node_->rows->count; i < count; ++i) ranks[i] = rank_of[codes[i]];
}

}  // namespace gapforest::split
