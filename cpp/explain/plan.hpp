// A plan is one band of one tree, ready to walk.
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
  // A subtree, with its part of the band.
  struct Branch {
    NodeId node;
    const LeafValue* begin;
    const LeafValue* end;
  };

  // What the path has asked of a column so far.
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
    // Its share of the tree's training weight.
    double probability;
    double origin;
  };

  void add_step(const Pending& split, const std::vector<std::uint32_t>& first_ranks, Plan& plan);
  void shorten_path(std::size_t depth);

  const UsedColumns* columns_;
  std::vector<Pending> pending_;
  // By column.
  std::vector<History> histories_;
  // By edge of the path, what it replaced in `histories_`.
  std::vector<ColumnHistory> path_;
};

}  // namespace gapforest::explain
