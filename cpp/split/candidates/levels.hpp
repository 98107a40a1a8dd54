// The candidates of categorical features, for every splitter. The node's levels are put in order
// (level_order.hpp), and each row's code becomes the rank of its level. A cut of those ranks is a
// subset of the levels.
#pragma once

#include "base/random.hpp"
#include "split/candidates/level_order.hpp"
#include "split/contest.hpp"
#include "split/rule.hpp"

namespace gapforest::split {

class LevelCandidates {
 public:
  LevelCandidates(CandidateQueue& queue, Rng& rng)
      : queue_(&queue), rng_(&rng), order_(queue.contest().problem()) {}

  // `column` is dense, and not constant. Returns whether its levels are credible.
  bool enter(FeatureId feature, const NodeColumn& column);

  // Sets the levels and the side of NaN.
  void write_rule(const Leader& winner, SplitRule& rule) const;

 private:
  CandidateQueue* queue_;
  Rng* rng_;
  LevelOrder order_;
};

}  // namespace gapforest::split
