// What the kernel reads. Plain data only: it is compiled once for each instruction set.
//
//   first, second   A split's children. If only one of them is a split, it is the first.
//   edge            Step i has the edges 2i + 2, to its first child, and 2i + 3. Edge 0 is none.
//   cover           The share of training weight that passes the path's tests of one feature.
//   origin          Means are kept relative to the leaf of the nearest ancestor that has one,
//                   which is the difference that this ancestor needs.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gapforest::model {
struct Tree;
}  // namespace gapforest::model

namespace gapforest::explain {

// Bit i stands for row i of a block.
using RowSet = std::uint64_t;
// Rows walk together, so that what a split costs regardless of rows is shared among them.
constexpr std::size_t kBlockRows = 64;
// More points are taken in several walks, so that the top of the stack stays in L1.
constexpr std::size_t kWalkPoints = 8;
// Of one node's reach or mean: a number for each point and row.
constexpr std::size_t kPlaneCells = kWalkPoints * kBlockRows;

// A split, as routing needs it.
struct Test {
  double threshold;
  std::uint32_t column;
  std::uint32_t node;
  // The path's last edge that tests the same feature.
  std::uint32_t earlier_edge;
  bool first_is_right;
  bool missing_goes_right;
  bool is_subset;
};

// A split, as a walk needs it.
struct Step {
  // Of this feature, above this split.
  double cover;
  // Of the split's weight, what goes to the first child.
  double share;
  // If the second child is a leaf, its value less the origin.
  double leaf;
  // If both are, the first's value less the second's.
  double gap;
  std::uint32_t column;
  std::uint8_t n_split_children;
  bool is_second;
  // Whether the path has tested the feature before.
  bool repeats;
};

// A split on the path that is being walked.
struct alignas(64) Frame {
  // By point; walk.cpp defines them.
  // NOLINTBEGIN(modernize-avoid-c-arrays): std::array's code would be shared between the sets.
  double turn_if_first[kWalkPoints];
  double turn_if_second[kWalkPoints];
  double damping[kWalkPoints];
  // NOLINTEND(modernize-avoid-c-arrays)
  const Step* step;
};

struct Routing {
  const model::Tree* tree;
  const Test* tests;
  std::size_t n_tests;
  // Columns x kBlockRows.
  const double* features;
};

struct Walk {
  // Parents before children, and first children before second.
  const Step* steps;
  const RowSet* passing;
  std::size_t n_rows;

  // At most kWalkPoints.
  std::size_t n_points;
  const double* points;
  const double* weights;

  // Columns x kBlockRows.
  double* credits;

  // Scratch: for each split of the longest path, a frame and a plane of each kind.
  Frame* frames;
  double* reaches;
  double* means;
};

// The rows of `column` that a subset split sends right.
RowSet rows_right_of_subset(const model::Tree& tree, std::uint32_t node, const double* column);

struct WalkKernels {
  // By edge, the rows that pass it and every earlier test of the same feature.
  void (*route)(const Routing& routing, RowSet* passing);
  // Adds to `credits` the walk's part of the integral.
  void (*walk)(const Walk& walk);

  static const WalkKernels baseline, avx2, avx512;
};

}  // namespace gapforest::explain
