// The inner loops of training. They are written once and compiled for each instruction set, and
// every build gives the same bits: sums are of integers, or taken in one fixed order.
//
//   cell    one row of a node, with its code in one column
//   amount  an integer that a cell adds to a sum: its weight, or its weighted target
//   group   consecutive cells of one class; in regression, all cells
//   layer   one amount for every cell; layer 0 holds the weights
//   plane   what is summed: layer 0 has a plane for each group, and each further layer has one
//   cut     a code; cells with a greater code go right
//
// Kernels work on whole vectors, so every array needs room for kPadding more elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/isa.hpp"
#include "data/code.hpp"

namespace gapforest {

using Amount = std::int32_t;

// The lanes of the widest vector.
constexpr int kPadding = 16;

// The codes above `floor`, up to and including `top`.
struct Window {
  Code floor;
  Code top;
};

struct Cells {
  int count;
  Code* codes;
  // By cell, rising.
  std::int32_t* groups;
  // By group, one past its last cell.
  std::int32_t* group_ends;
  int n_groups;
  // Layers x cells.
  Amount* amounts;
  std::ptrdiff_t layer_stride;
  int n_layers;
  // Only where cells are kept: room for their places among the others.
  std::int32_t* places;
};

// Planes x cuts: the sum of the amounts that go right.
struct RightSums {
  Amount* sums;
  // A multiple of kPadding.
  std::ptrdiff_t stride;
  int n_cuts;
};

// What scoring needs to know about the whole node.
struct NodeTotals {
  // By plane: the total, and its ratio to the node's weight.
  const Amount* totals;
  const float* rates;
  Amount weight;
  int n_groups;
  // Planes from here on are not scored. The first of them, if any, counts rows.
  int n_scored;
  // The heaviest group. Its deviation follows from the others', free of rounding errors.
  int heaviest;
  Amount min_weight;
  // Above 1 only if there is a plane that counts rows.
  Amount min_rows;
};

// The gain of a cut that leaves too little on one side. All others gain zero or more.
constexpr float kNoGain = -1;

// By cut. Gains are comparable only within a node.
struct CutScores {
  float* gains;
  Amount* right_weights;
};

// Weighted sums of 1, of (target - origin) and of its square.
struct Moments {
  double weight;
  double first;
  double second;
  bool is_constant;
};

struct Kernels {
  CodeRange (*range)(const Code* codes, int count);
  // The greatest code that goes left, and the least that goes right.
  CodeRange (*neighbours)(const Code* codes, int count, Code cut);
  // Copies the cells in `window` to `kept`, unless there are more than `limit`. The two may
  // be the same.
  bool (*keep)(const Cells& cells, Window window, int limit, Cells& kept);

  // The three ways to sum. `carried` is added to every cut, by plane.
  // One cut, into totals[plane * stride].
  void (*sum_at_cut)(const Cells& cells, Code cut, Amount* totals, std::ptrdiff_t stride);
  // Cut j lies just below values[j].
  void (*sum_below_values)(const Cells& cells, const Code* values, const Amount* carried,
                           const RightSums& out);
  // Cut j is window.floor + (j << shift). Only cells in `window` count.
  void (*sum_by_bucket)(const Cells& cells, Window window, int shift, const Amount* carried,
                        const RightSums& out);

  // Both return the greatest gain. The variance of class indicators is the Gini impurity.
  float (*score_variance)(const RightSums& sums, const NodeTotals& node, const CutScores& out);
  float (*score_entropy)(const RightSums& sums, const NodeTotals& node, const CutScores& out);
  Code (*lowest_with_gain)(const Code* codes, const float* gains, int count, float gain);
  int (*count_above)(const Amount* values, int count, Amount limit);

  Moments (*moments)(const double* weights, const double* targets, int count, double origin);
  // Both set amounts to the whole part of a product and return their total.
  // weight * scale, but at least 1.
  Amount (*scale_weights)(const double* weights, int count, double scale, Amount* amounts);
  // weight * (target - origin) * scale. If weights are whole, they may be applied last.
  Amount (*scale_targets)(const double* weights, const double* targets, int count, double origin,
                          double scale, bool weigh_last, Amount* amounts);

  // Stable partitions of `items` by their codes. They return the number that go left.
  int (*partition_rows)(const Code* codes, int count, Code cut, RowId* items, RowId* spare);
  int (*partition_reals)(const Code* codes, int count, Code cut, double* items, double* spare);

  static const Kernels baseline, avx2, avx512;
};

}  // namespace gapforest
