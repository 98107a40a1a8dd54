// The plain data that the SHAP kernels read; walk.cpp has the formulas.
//
//   first, second   A split's children. If only one of them is a split, it is the first.
//   edge            Step i has the edges 2i + 2, to its first child, and 2i + 3. Edge 0 means none.
//   cover           The share of the training weight that passes a path's tests of one feature.
//   point           One value of t at which the integrand is evaluated.
//   origin          The value from which a subtree's means are measured: that of the nearest leaf
//                   that is a child of one of its ancestors, which needs just this difference.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gapforest::model {
struct Tree;
}  // namespace gapforest::model

namespace gapforest::explain {

// Bit i stands for row i of a block.
using RowSet = std::uint64_t;
// Rows walk together, so that they share the fixed cost of each split.
constexpr std::size_t kBlockRows = 64;
// The most points in one walk, so that the top of its stack stays in L1. More take several walks.
constexpr std::size_t kWalkPoints = 8;
// The room for one node's reach, or its mean: a number for each point and row.
constexpr std::size_t kNodeCells = kWalkPoints * kBlockRows;

// What `test_rows` needs of a split.
struct Test {
  double threshold;
  std::uint32_t column;
  std::uint32_t node;
  // The last edge above this split that tests the same feature.
  std::uint32_t earlier_edge;
  bool first_is_right;
  bool missing_goes_right;
  bool is_subset;
};

// What `walk` needs of a split.
struct Step {
  // The cover of this split's feature, on the path above it.
  double cover;
  // The share of the split's training weight that goes to the first child.
  double share;
  // If the second child is a leaf, its value less the origin.
  double leaf;
  // If both children are leaves, the first's value less the second's.
  double difference;
  std::uint32_t column;
  std::uint8_t n_split_children;
  // Whether this split is its parent's second child.
  bool is_second;
  // Whether the path has tested the feature before.
  bool repeats;
};

// A split on the path that is being walked.
struct alignas(64) Frame {
  // By point; walk.cpp defines them.
  // NOLINTBEGIN(modernize-avoid-c-arrays): see simd/dispatch.hpp.
  double turn_if_first[kWalkPoints];
  double turn_if_second[kWalkPoints];
  double damping[kWalkPoints];
  // NOLINTEND(modernize-avoid-c-arrays)
  const Step* step;
};

// The arguments of `test_rows`.
struct BlockTests {
  const model::Tree* tree;
  const Test* tests;
  std::size_t n_tests;
  // Columns x kBlockRows.
  const double* features;
};

// The arguments of `walk`.
struct Walk {
  // Parents before children, and first children before second.
  const Step* steps;
  // By edge, from `test_rows`.
  const RowSet* passing;
  std::size_t n_rows;

  // At most kWalkPoints.
  std::size_t n_points;
  const double* points;
  const double* weights;

  // Columns x kBlockRows: the SHAP values so far.
  double* credits;

  // Scratch stacks. For each split of the longest path: a frame, and kNodeCells reaches and means.
  Frame* frames;
  double* reaches;
  double* means;
};

// The rows of `column` that a subset split sends right.
RowSet rows_right_of_subset(const model::Tree& tree, std::uint32_t node, const double* column);

struct WalkKernels {
  // Sets passing[edge] to the rows that pass the edge and every earlier test of the same feature.
  void (*test_rows)(const BlockTests& block, RowSet* passing);
  // Adds to `credits` the walk's part of the integral.
  void (*walk)(const Walk& walk);

  static const WalkKernels baseline, avx2, avx512;
};

}  // namespace gapforest::explain
