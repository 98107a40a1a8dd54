// What the kernel reads. Plain data only: it is compiled once for each instruction set.
//
//   first, second   A split's children. If only one of them is a split, it is the first.
//   level           A split's place on the stack. The root has level 1. A first child lies one
//                   above its parent, and a second two above, so that its sibling's result stays.
//   edge            2 * level of a split, plus 1 for its second child. Edge 0 leads to the root.
//   cover           The share of training weight that passes the path's tests of one feature.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gapforest {

struct Tree;

// Rows walk together, so that what a split costs regardless of rows is shared among them.
constexpr std::size_t kBlockRows = 32;
// Bit i stands for row i of a block.
using RowSet = std::uint64_t;
// More points are taken in several walks, so that the top of the stack stays in L1.
constexpr std::size_t kWalkPoints = 16;

// One split.
struct Step {
  double threshold;
  // Of this feature, above this split.
  double cover;
  // Of the split's weight, what goes to the first child.
  double share;
  // Of the children that are leaves.
  double first_value;
  double second_value;
  std::uint32_t column;
  std::uint32_t node;
  // The path's last edge that tests this feature, or 0.
  std::uint32_t earlier_edge;
  std::uint8_t n_split_children : 2;
  bool is_second : 1;
  bool first_is_right : 1;
  bool missing_goes_right : 1;
  bool is_subset : 1;
};

// A level of the stack. Its cells are points x rows.
struct alignas(64) Frame {
  // NOLINTBEGIN(modernize-avoid-c-arrays): std::array's code would be shared between the sets.
  double damping[kWalkPoints];
  // By edge, the rows that pass it and every earlier test of the same feature.
  RowSet passing[2];
  // NOLINTEND(modernize-avoid-c-arrays)
  const Step* step;
};

struct Walk {
  const Tree* tree;
  // Parents before children, and first children before second.
  const Step* steps;

  // At most kWalkPoints.
  std::size_t n_points;
  const double* points;
  const double* weights;

  // Both are columns x rows.
  const double* features;
  double* credits;

  // Scratch: by level, one frame, and 2 x points x rows of cells.
  Frame* frames;
  double* cells;
};

// The rows of `column` that a subset split sends right.
RowSet rows_right_of_subset(const Tree& tree, std::uint32_t node, const double* column);

struct WalkKernels {
  // Adds to `credits` the walk's part of the integral.
  void (*walk)(const Walk& walk);

  static const WalkKernels baseline, avx2, avx512;
};

}  // namespace gapforest
