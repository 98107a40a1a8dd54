#include "split/level_order.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace gapforest {

Standing LevelOrder::start(const NodeStatistics& node, const Code* codes, Code highest, Rng& rng) {
  node_ = &node;
  codes_ = codes;
  find_levels(highest);
  if (problem_->options.splitter != Splitter::random) return judge();

  // Random halves of many levels are much alike, so extra trees would hardly learn from them: they
  // cut credible levels at random, but in order. With one feature a node, targets play no part.
  const Standing standing = problem_->options.max_features > 1 ? judge() : Standing{1, false};
  if (standing.is_credible) {
    const std::size_t first = rng.below(n_orders_) * levels_.size();
    for (int place = 0; place < n_levels(); ++place) keys_[place] = keys_[first + place];
  } else {
    draw_keys(rng.bits());
  }
  n_orders_ = 1;
  // A random order is fitted to nothing, and competes as it is.
  return standing.is_credible ? standing : Standing{};
}

void LevelOrder::find_levels(Code highest) {
  for (const LevelSums& level : levels_) place_of_[level.code] = -1;
  levels_.clear();
  place_of_.resize(std::max<std::size_t>(place_of_.size(), highest + 1), -1);
  rank_of_.resize(place_of_.size());
  const NodeRows& rows = node_->node();
  const bool are_repeats = problem_->weights_are_repeats;
  for (int i = 0; i < rows.count; ++i) {
    int& place = place_of_[codes_[i]];
    if (place < 0) {
      place = n_levels();
      levels_.push_back({codes_[i], 0, 0});
    }
    const double weight = rows.weights[i];
    levels_[place].weight += weight;
    // Over the node's weight, so that no square overflows.
    levels_[place].squared_weights += weight * ((are_repeats ? 1 : weight) / node_->weight());
  }
}

Standing LevelOrder::judge() {
  choose_responses();
  n_orders_ = responses_.size();
  keys_.assign(n_orders_ * levels_.size(), 0);
  Variation variation;
  for (std::size_t response = 0; response < responses_.size(); ++response) {
    add_response(response, variation);
  }
  return standing_for(variation.total > 0 ? variation.between / variation.total : 0);
}

// No one order suits several classes or targets, so a few that vary are each tried.
void LevelOrder::choose_responses() {
  constexpr std::size_t kMaxResponses = 4;
  responses_.assign(node_->values().begin(), node_->values().end());
  if (problem_->is_classification()) {
    const double half = node_->weight() / 2;
    const auto key = [=](SlotValue entry) {
      return std::pair(std::abs(entry.value - half), entry.slot);
    };
    std::sort(responses_.begin(), responses_.end(),
              [=](SlotValue a, SlotValue b) { return key(a) < key(b); });
  } else if (responses_.size() > kMaxResponses) {
    std::stable_sort(responses_.begin(), responses_.end(), [&](SlotValue a, SlotValue b) {
      return node_->loss(a.slot) > node_->loss(b.slot);
    });
  }
  const bool is_binary = problem_->is_grouped() && responses_.size() == 2;
  responses_.resize(is_binary ? 1 : std::min(responses_.size(), kMaxResponses));
}

void LevelOrder::add_response(std::size_t response, Variation& variation) {
  const std::vector<Slot>& first_slot = problem_->targets.outputs.first_slot;
  const Slot slot = responses_[response].slot;
  const double centre = responses_[response].value;
  const auto first = std::upper_bound(first_slot.begin(), first_slot.end(), slot) - 1;
  const double* targets = node_->node().targets(first - first_slot.begin());
  double* means = &keys_[response * levels_.size()];
  switch (problem_->options.criterion) {
    case Criterion::gini:
    case Criterion::entropy: {
      const double label = slot - *first;
      const double share = centre / node_->weight();
      add_values([=](int i) { return static_cast<double>(targets[i] == label) - share; }, means,
                 variation);
      break;
    }
    case Criterion::squared_error:
    case Criterion::poisson:
      add_values([=](int i) { return targets[i] - centre; }, means, variation);
      break;
    case Criterion::absolute_error: {
      // Rising but bounded, so that a few far targets count for as little as in the criterion.
      const double scale = node_->loss(slot) / node_->weight();
      if (scale == 0) break;
      const auto squashed = [=](int i) {
        return (targets[i] - centre) / (std::abs(targets[i] - centre) + scale);
      };
      add_values(squashed, means, variation);
      break;
    }
  }
}

// The values lie around zero, so that little cancels.
template <class Value>
void LevelOrder::add_values(Value value, double* means, Variation& variation) const {
  const NodeRows& rows = node_->node();
  double squares = 0;
  for (int i = 0; i < rows.count; ++i) {
    const double offset = value(i);
    means[place_of_[codes_[i]]] += rows.weights[i] * offset;
    squares += rows.weights[i] * offset * offset;
  }
  double sum = 0;
  double between = 0;
  for (int place = 0; place < n_levels(); ++place) {
    const double level_sum = means[place];
    means[place] /= levels_[place].weight;
    sum += level_sum;
    between += level_sum * means[place];
  }
  const double of_mean = sum * (sum / node_->weight());
  variation.total += squares - of_mean;
  variation.between += between - of_mean;
}

// A one-way analysis of variance. `explained` is the share of the node's variation that lies
// between the levels. Whatever the criterion, the best subset gains by chance in the same
// proportion as that share is due to chance, so the judgement needs no unit.
Standing LevelOrder::standing_for(double explained) const {
  // By chance, the best cut of a numeric column gains as much as about three further levels do, and
  // a random cut as much as one.
  const bool is_random = problem_->options.splitter == Splitter::random;
  const double free_levels = is_random ? 1 : 3;
  // Standard deviations by which chance may exceed its mean. More would hide weak effects, but
  // extra trees can ask for more, as they go on to use a doubted column in a random order.
  const double margin = is_random ? 2 : 1;
  // Below the precision of any gain.
  constexpr double kLastResort = 0x1p-60;

  // The share of one row in the node's weight, and the sum over levels of its share in theirs.
  double row_share = 0;
  double row_shares = 0;
  for (const LevelSums& level : levels_) {
    row_share += level.squared_weights / node_->weight();
    row_shares += level.squared_weights / level.weight;
  }
  if (n_levels() <= free_levels + 1 || row_share >= 1) return {};
  // If the levels mean nothing, `explained` has about a beta distribution, with these moments.
  const double mean = std::clamp((row_shares - row_share) / (1 - row_share), 0.0, 1.0);
  const double deviation = std::sqrt(2 * mean * (1 - mean) * row_share / (1 + row_share));
  const double chance = mean + (margin * deviation);
  const double handicap = chance * (1 - (free_levels / (n_levels() - 1)));
  // Where every row has its own level, the two are equal but for rounding.
  constexpr double kRounding = 1e-6;
  if (explained <= chance + kRounding) return {kLastResort / (n_levels() - 1), false};
  return {1 - (handicap / explained), true};
}

// By the order of the codes, since the codes themselves depend on which rows were encoded.
void LevelOrder::draw_keys(std::uint64_t seed) {
  std::sort(levels_.begin(), levels_.end(),
            [](const LevelSums& a, const LevelSums& b) { return a.code < b.code; });
  Rng rng(seed, Stream::splits);
  keys_.resize(levels_.size());
  for (double& key : keys_) key = rng.uniform();
}

void LevelOrder::rank(std::size_t order, Code* ranks) {
  const double* keys = &keys_[order * levels_.size()];
  order_.resize(levels_.size());
  for (int place = 0; place < n_levels(); ++place)
    order_[place] = {keys[place], levels_[place].code};
  std::sort(order_.begin(), order_.end(), [](KeyedLevel a, KeyedLevel b) {
    return std::tie(a.key, a.code) < std::tie(b.key, b.code);
  });
  for (int rank = 0; rank < n_levels(); ++rank) rank_of_[order_[rank].code] = rank;
  for (int i = 0; i < node_->node().count; ++i) ranks[i] = rank_of_[codes_[i]];
}

}  // namespace gapforest
