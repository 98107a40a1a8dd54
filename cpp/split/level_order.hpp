// Turns a categorical column into an ordered one, within one node. With two classes or one
// squared-error target, the best cut of the levels in order of mean response is the best subset.
//
// That order is itself fitted to the targets, so the cut gains much by chance alone, the more so
// the more levels there are. A `Standing` says how much of the gain may compete with other
// features.
#pragma once

#include <vector>

#include "base/random.hpp"
#include "split/node_statistics.hpp"

namespace gapforest::split {

// How a column competes within a node.
struct Standing {
  // The share of its gain that counts; above 0 and at most 1.
  double share = 1;
  // If not, its levels differ no more than chance explains. It is then the node's last resort: its
  // share loses to any real gain, and it does not count as a usable feature.
  bool is_credible = true;
};

class LevelOrder {
 public:
  explicit LevelOrder(const Problem& problem) : problem_(&problem) {}

  // `node` and `codes`, which are at most `highest`, must last until the next call. NaN is a level.
  // Only the random splitter draws from `rng`.
  Standing start(const NodeStatistics& node, const Code* codes, Code highest, Rng& rng);

  [[nodiscard]] int n_levels() const { return static_cast<int>(levels_.size()); }

  // Writes, by row, the rank of its level, from 0.
  void rank(Code* ranks);

 private:
  struct LevelSums {
    Code code;
    double weight;
    double squared_weights;
  };

  struct KeyedLevel {
    double key;
    Code code;
  };

  // Weighted sums of squared deviations from the node's mean: of the rows, and of their levels.
  struct Variation {
    double total = 0;
    double between = 0;
  };

  void find_levels(Code highest);
  Standing judge();
  void choose_responses();
  void add_response(std::size_t response, Variation& variation);
  template <class Value>
  void add_values(Value value, double* means, Variation& variation) const;
  [[nodiscard]] Standing standing_for(double explained) const;
  void project_means();
  void draw_keys(std::uint64_t seed);

  const Problem* problem_;
  const NodeStatistics* node_ = nullptr;
  const Code* codes_ = nullptr;
  // The classes or regression targets to order by.
  std::vector<SlotValue> responses_;
  std::vector<LevelSums> levels_;
  // Responses x levels, measured from the node's.
  std::vector<double> means_;
  // By level, what to sort by.
  std::vector<double> keys_;
  std::vector<KeyedLevel> order_;
  // By code: its place in levels_, or -1; and its latest rank.
  std::vector<int> place_of_;
  std::vector<Code> rank_of_;
};

}  // namespace gapforest::split
