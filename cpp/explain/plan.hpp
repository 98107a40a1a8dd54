// A plan is one slot of one tree, ready to walk. A subtree that gives the slot nothing is one leaf,
// so a tree's plans together grow with the classes that each node has, not with all there are.
#pragma once

#include <cstdint>
#include <vector>

#include "base/parallel.hpp"
#include "explain/walk.hpp"
#include "model/forest.hpp"

namespace gapforest {

// The features that a forest splits on, numbered without gaps.
struct UsedColumns {
  static constexpr std::uint32_t kUnused = ~std::uint32_t{0};

  // Throws if a split is oblique.
  explicit UsedColumns(const Forest& forest);

  std::vector<std::uint32_t> of_feature;
  std::vector<FeatureId> features;
};

struct Plan {
  const Tree* tree = nullptr;
  Slot slot = 0;
  // The slot's value if no feature is known.
  double base_value = 0;
  // Empty if the tree is one leaf.
  std::vector<Step> steps;
  std::size_t n_levels = 0;
  // The most distinct features on a path.
  std::size_t n_path_features = 0;
};

// The shares of an output's classes sum to 1, so its first class needs no plan.
std::vector<bool> implied_slots(const Outputs& outputs);

// One thread's maker of plans.
class Planner {
 public:
  Planner(const Outputs& outputs, const UsedColumns& columns, bool hard_voting);

  // One for each slot that is not implied and that some leaf has, by rising slot.
  std::vector<Plan> plans_of(const Tree& tree, Tasks& tasks);

 private:
  // What a leaf gives to a slot. Ranks number the leaves from left to right.
  struct Entry {
    std::uint32_t rank;
    double value;
  };

  // A subtree, with its leaves' entries for one slot.
  struct Branch {
    NodeId node;
    const Entry* begin;
    const Entry* end;
  };

  // What the path has asked of a column so far.
  struct Tests {
    std::uint32_t last_edge = 0;
    double cover = 1;
  };

  struct ColumnTests {
    std::uint32_t column;
    Tests tests;
  };

  // A split that is yet to be planned, `depth` edges down; the last of them is `edge`.
  struct Pending {
    Branch branch;
    std::size_t depth;
    ColumnTests edge;
    double probability;
  };

  void list_entries(const Tree& tree);
  Plan plan_of(const Tree& tree, Slot slot);
  void add_step(const Pending& split, Plan& plan);
  void shorten_path(std::size_t depth);

  const Outputs* outputs_;
  const UsedColumns* columns_;
  bool hard_voting_;
  std::vector<bool> is_implied_;

  // By node, the rank of its leftmost leaf.
  std::vector<std::uint32_t> first_ranks_;
  // By slot, in rising rank; and the slots that have any.
  std::vector<std::vector<Entry>> entries_;
  std::vector<Slot> slots_;

  std::vector<Pending> pending_;
  // By column.
  std::vector<Tests> tests_;
  // By edge of the path, what it replaced in `tests_`.
  std::vector<ColumnTests> path_;
  std::size_t n_path_features_ = 0;
};

}  // namespace gapforest
