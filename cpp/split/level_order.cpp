#include "split/level_order.hpp"

#include <algorithm>
#include <tuple>

#include "base/random.hpp"

namespace gapforest {

void LevelOrder::start(const NodeStatistics& node, const Code* codes, Code highest) {
  node_ = &node;
  codes_ = codes;
  for (const LevelSums& level : levels_) place_of_[level.code] = -1;
  levels_.clear();
  place_of_.resize(std::max<std::size_t>(place_of_.size(), highest + 1), -1);
  const NodeRows& rows = node.node();
  for (int i = 0; i < rows.count; ++i) {
    int& place = place_of_[codes[i]];
    if (place < 0) {
      place = n_levels();
      levels_.push_back({codes[i], 0, 0});
    }
    levels_[place].weight += rows.weights[i];
  }
  choose_responses();
}

// No one order suits several classes, so the heaviest few are each set against the rest.
void LevelOrder::choose_responses() {
  constexpr std::size_t kMaxResponses = 4;
  responses_.assign(node_->values().begin(), node_->values().end());
  if (problem_->is_classification()) {
    std::sort(responses_.begin(), responses_.end(), [](SlotValue a, SlotValue b) {
      return a.value > b.value || (a.value == b.value && a.slot < b.slot);
    });
  }
  const bool is_binary = problem_->is_grouped() && responses_.size() == 2;
  responses_.resize(is_binary ? 1 : std::min(responses_.size(), kMaxResponses));
}

void LevelOrder::rank_by_response(std::size_t response, Code* ranks) {
  const std::vector<Slot>& first_slot = problem_->targets.outputs.first_slot;
  const Slot slot = responses_[response].slot;
  const auto first = std::upper_bound(first_slot.begin(), first_slot.end(), slot) - 1;
  const double label = slot - *first;
  const NodeRows& rows = node_->node();
  const double* targets = rows.targets(first - first_slot.begin());
  const bool is_class = problem_->is_classification();

  for (LevelSums& level : levels_) level.key = 0;
  for (int i = 0; i < rows.count; ++i) {
    const double value = is_class ? static_cast<double>(targets[i] == label) : targets[i];
    levels_[place_of_[codes_[i]]].key += rows.weights[i] * value;
  }
  for (LevelSums& level : levels_) level.key /= level.weight;
  rank_by_key(ranks);
}

void LevelOrder::rank_at_random(std::uint64_t seed, Code* ranks) {
  // Keyed by the level's place among the node's, since codes depend on which rows were encoded.
  std::sort(levels_.begin(), levels_.end(),
            [](const LevelSums& a, const LevelSums& b) { return a.code < b.code; });
  Rng rng(seed, Stream::splits);
  for (LevelSums& level : levels_) level.key = rng.uniform();
  rank_by_key(ranks);
}

void LevelOrder::rank_by_key(Code* ranks) {
  std::sort(levels_.begin(), levels_.end(), [](const LevelSums& a, const LevelSums& b) {
    return std::tie(a.key, a.code) < std::tie(b.key, b.code);
  });
  for (int place = 0; place < n_levels(); ++place) place_of_[levels_[place].code] = place;
  for (int i = 0; i < node_->node().count; ++i) ranks[i] = place_of_[codes_[i]];
}

}  // namespace gapforest
