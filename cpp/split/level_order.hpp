// Turns a categorical column into an ordered one, within one node. With two classes or one
// squared-error target, the best cut of the levels in order of mean response is the best subset.
#pragma once

#include <cstdint>
#include <vector>

#include "split/node_statistics.hpp"

namespace gapforest {

class LevelOrder {
 public:
  explicit LevelOrder(const Problem& problem) : problem_(&problem) {}

  // `node` and `codes`, which are at most `highest`, must last until the next call. NaN is a level.
  void start(const NodeStatistics& node, const Code* codes, Code highest);

  [[nodiscard]] int n_levels() const { return static_cast<int>(levels_.size()); }
  [[nodiscard]] std::size_t n_responses() const { return responses_.size(); }

  // Both write, by row, the rank of its level, from 0.
  void rank_by_response(std::size_t response, Code* ranks);
  void rank_at_random(std::uint64_t seed, Code* ranks);

 private:
  struct LevelSums {
    Code code;
    double weight;
    double key;
  };

  void choose_responses();
  void rank_by_key(Code* ranks);

  const Problem* problem_;
  const NodeStatistics* node_ = nullptr;
  const Code* codes_ = nullptr;
  // The classes or regression targets to order by.
  std::vector<SlotValue> responses_;
  std::vector<LevelSums> levels_;
  // By code, its place in levels_, or -1.
  std::vector<int> place_of_;
};

}  // namespace gapforest
