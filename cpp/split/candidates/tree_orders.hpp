// An order of each categorical feature's levels that serves a whole tree.
//
// Deep in a tree, a node holds a row or two of each level: too few to order them by, and none of
// most levels. So the levels are also ordered once, at the root, from all rows of the tree's bag
// and no others. To the nodes, a level's rank in that order is a number like any other.
#pragma once

#include <vector>

#include "model/tree.hpp"
#include "split/candidates/level_order.hpp"
#include "split/contest.hpp"

namespace gapforest::split {

struct TreeOrder {
  // By code. Ranks start at 0, and only the codes of the bag have one.
  std::vector<Code> rank_of;
  // By rank, the level's number or NaN.
  std::vector<double> levels;
  // The rank of NaN, if the bag has any.
  Code missing = data::kNoCode;
  TreeDiscounts discounts{1, 1};
};

// Threads that grow parts of one tree share its orders, and none changes them.
class TreeOrders {
 public:
  // `contest` has been started on the root. Of `features`, only those get an order whose levels are
  // credible there.
  TreeOrders(Contest& contest, const std::vector<FeatureId>& features);

  // Null if the feature has no order.
  [[nodiscard]] const TreeOrder* of(FeatureId feature) const {
    const int place = place_of_[feature];
    return place < 0 ? nullptr : &orders_[place];
  }

  // While a tree grows, its rank splits all name order 0. This gives the finished tree the orders
  // that it uses, and the splits their numbers.
  void store_in(model::Tree& tree) const;

 private:
  std::vector<TreeOrder> orders_;
  // By feature, its place in `orders_`, or -1.
  std::vector<int> place_of_;
};

// Whether the trees of this problem have orders.
bool has_tree_orders(const Problem& problem);

}  // namespace gapforest::split
