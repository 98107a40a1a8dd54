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
//
// An order for a whole tree (tree_orders.hpp) is made in the same way at its root, but for two
// things. With r a row's response less the root's mean, and w its weight:
//
//   key = sum(w r) / (sum(w) + the weight of one row)    over a level's rows
//
// so that a level of few rows stays near the middle. And its discount is the share of the
// covariance of key and r that remains if each row is left out of its own key. With groups, its
// whole group is left out, so that levels get no credit for telling the groups of a bag apart.
#pragma once

#include <optional>
#include <vector>

#include "base/buffer.hpp"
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

  // Of several last resorts, that with the fewest levels has the best claim.
  static GainDiscount last_resort(int n_levels) {
    // Below the precision of any gain.
    constexpr double kLastResort = 0x1p-60;
    return {kLastResort / (n_levels - 1), false};
  }
};

// Extra trees that draw one feature are totally random: responses play no part.
inline bool is_totally_random(const SplitOptions& options) {
  return options.has_random_cuts() && options.max_features == 1;
}

// By rank, the number of its level, or NaN. Each rank must belong to one of the rows.
std::vector<double> levels_by_rank(const data::Table& table, FeatureId feature,
                                   const NodeRows& rows, const Code* ranks, int n_ranks);

// What the gains of a feature are multiplied by, throughout a tree.
struct TreeDiscounts {
  // For cuts of the tree's order.
  double own;
  // For cuts of a node's order, besides its GainDiscount, which takes rows to be independent. It is
  // below 1 only with groups.
  double of_nodes;
};

// A row of a node, by index, with its group.
struct GroupedRow {
  RowId group;
  int index;
};

class LevelOrder {
 public:
  explicit LevelOrder(const Problem& problem) : problem_(&problem) {}

  // `node` and `codes`, which are at most `highest`, must last until the next call. NaN is a level.
  // Only extra trees draw from `rng`.
  GainDiscount fit_node(const Responses& node, const Code* codes, Code highest, Rng& rng);
  // The same for a whole tree. If the levels are not credible, there is no order.
  // `grouped` has the rows group after group, or is empty if there are no groups.
  std::optional<TreeDiscounts> fit_tree(const Responses& root, const Code* codes, Code highest,
                                        const std::vector<GroupedRow>& grouped);

  // Those that are present in the node.
  [[nodiscard]] int n_levels() const { return static_cast<int>(levels_.size()); }

  // Writes, for each row, the rank of its level, from 0.
  void write_ranks(Code* ranks);
  // By code, the rank that was written. Only the entries of the node's codes mean anything.
  [[nodiscard]] const std::vector<Code>& rank_of() const { return rank_of_; }

 private:
  struct LevelSums {
    Code code;
    double weight;
    // The sum of its rows' squared weights, over the node's weight so that nothing overflows.
    double squared_weights;
  };

  // Over some rows: of w, w^2 over the node's weight, w r and w r^2.
  struct Sums {
    double weight = 0;
    double squared_weights = 0;
    double responses = 0;
    double squares = 0;

    void operator+=(const Sums& more) {
      weight += more.weight;
      squared_weights += more.squared_weights;
      responses += more.responses;
      squares += more.squares;
    }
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

  // The share of the variation that lies between levels that mean nothing.
  struct Chance {
    double mean;
    double deviation;
  };

  // The share of the covariance of keys and responses that is lost if each row, or each group, is
  // left out of its own key. Without groups, the two are the same.
  struct OwnShares {
    double of_rows;
    double of_groups;
  };

  void find_levels(const Responses& node, const Code* codes, Code highest);
  double explained_share();
  void choose_slots();
  template <class Use>
  void with_responses(std::size_t number, Use use) const;
  template <class Value>
  void add_values(Value value, double* means, Variation& variation);
  [[nodiscard]] double discounted_share() const;
  [[nodiscard]] Chance chance() const;
  [[nodiscard]] GainDiscount discount_for(double explained) const;
  OwnShares shrink_means(const std::vector<GroupedRow>& grouped);
  template <class Value>
  double own_part(Value value, const std::vector<double>& divisors,
                  const std::vector<GroupedRow>& grouped) const;
  void project_means();
  void draw_keys(std::uint64_t seed);

  const Problem* problem_;
  const Responses* node_ = nullptr;
  const Code* codes_ = nullptr;
  // The classes or numeric outputs to order by.
  std::vector<task::SlotValue> slots_;
  std::vector<LevelSums> levels_;
  // By row, the place of its level in `levels_`.
  Buffer<int> places_;
  std::vector<Sums> sums_;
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
