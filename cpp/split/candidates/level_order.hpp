// Puts the levels of a categorical feature in order, within one node. With two classes or one
// output under squared error, the best cut of the levels in order of mean response is the best of
// all subsets (Fisher 1958). With more, they are ordered along their first principal component.
//
// That order is itself fitted to the responses, so its best cut gains much by chance alone, and the
// more so the more levels there are. A one-way analysis of variance estimates how much:
//
//   explained = variation between the levels / all the variation in the node
//   chance    = the mean of `explained`, plus a standard deviation, if the levels meant nothing
//
// The feature then competes with about (1 - chance / explained) of its gain.
#pragma once

#include <vector>

#include "base/random.hpp"
#include "split/batch.hpp"
#include "split/problem.hpp"

namespace gapforest::split {

struct GainDiscount {
  // The gain competes multiplied by this, which is above 0 and at most 1.
  double factor = 1;
  // If not, the levels differ no more than chance explains. The feature is then the node's last
  // resort: its factor loses to any real gain, and it does not count as usable.
  bool is_credible = true;
};

class LevelOrder {
 public:
  explicit LevelOrder(const Problem& problem) : problem_(&problem) {}

  // `node` and `codes`, which are at most `highest`, must last until the next call. NaN is a level.
  // Only extra trees draw from `rng`.
  GainDiscount fit(const Responses& node, const Code* codes, Code highest, Rng& rng);

  // Those that are present in the node.
  [[nodiscard]] int n_levels() const { return static_cast<int>(levels_.size()); }

  // Writes, for each row, the rank of its level, from 0.
  void write_ranks(Code* ranks);

 private:
  struct LevelSums {
    Code code;
    double weight;
    // The sum of its rows' squared weights, over the node's weight so that nothing overflows.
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
  double explained_share();
  void choose_slots();
  void add_slot(std::size_t number, Variation& variation);
  template <class Value>
  void add_values(Value value, double* means, Variation& variation) const;
  [[nodiscard]] GainDiscount discount_for(double explained) const;
  void project_means();
  void draw_keys(std::uint64_t seed);

  const Problem* problem_;
  const Responses* node_ = nullptr;
  const Code* codes_ = nullptr;
  // The classes or numeric outputs to order by.
  std::vector<task::SlotValue> slots_;
  std::vector<LevelSums> levels_;
  // Slots x levels: the mean response, less the node's.
  std::vector<double> means_;
  // By level, what to sort by.
  std::vector<double> keys_;
  std::vector<KeyedLevel> order_;
  // By code: its place in `levels_`, or -1; and its latest rank.
  std::vector<int> place_of_;
  std::vector<Code> rank_of_;
};

}  // namespace gapforest::split
