// A plan is one band of one tree, flattened in depth-first order for the kernels of walk.hpp. It
// holds all that does not depend on the rows: each split's cover and share, and the earlier test of
// its feature.
#pragma once

#include <cstdint>
#include <vector>

#include "explain/leaf_bands.hpp"
#include "explain/walk.hpp"

namespace gapforest::explain {

struct Plan {
  const model::Tree* tree = nullptr;
  Slot slot = 0;
  // What the band gives the slot if no feature is known.
  double base_value = 0;
  // By split; empty if the tree is one leaf.
  std::vector<Test> tests;
  std::vector<Step> steps;
  // The most splits on a path.
  std::size_t n_path_splits = 0;
  std::size_t n_points = 0;
};

// One thread's maker of plans.
class Planner {
 public:
  explicit Planner(const UsedColumns& columns);

  Plan plan_of(const model::Tree& tree, const std::vector<std::uint32_t>& first_ranks,
               const Band& band);

 private:
  // A subtree, and the band's leaves that lie in it.
  struct Branch {
    NodeId node;
    const LeafValue* begin;
    const LeafValue* end;
  };

  // The current path's last edge that tests a column, and the column's cover below that edge.
  struct History {
    std::uint32_t last_edge = 0;
    double cover = 1;
  };

  struct ColumnHistory {
    std::uint32_t column;
    History history;
  };

  // A split that is yet to be planned, `depth` edges down; the last of them is `edge`.
  struct Pending {
    Branch branch;
    std::size_t depth;
    ColumnHistory edge;
    // The share of the tree's training weight that reaches the split.
    double probability;
    double origin;
  };

  // Appends the Test and Step of a split, and queues those of its children that are splits.
  void add_step(const Pending& split, const std::vector<std::uint32_t>& first_ranks, Plan& plan);
  // Pops the path back to `depth` edges, and restores the histories.
  void shorten_path(std::size_t depth);

  const UsedColumns* columns_;
  std::vector<Pending> pending_;
  // By player.
  std::vector<History> histories_;
  // By edge of the path, what it replaced in `histories_`.
  std::vector<ColumnHistory> path_;
};

}  // namespace gapforest::explain
