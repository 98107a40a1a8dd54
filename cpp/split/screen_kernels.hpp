// The inner loops of the default search. A lane of a vector is one cut of one column: each cell is
// compared with all the cuts at once, and adds its amount to those that send it right. There is no
// histogram and no sort. Sums are of integers, so every instruction set gives the same bits.
//
//   cell    one row of a node, with its code in one column
//   amount  an integer that a cell adds to a sum: its weight, or its weighted target
//   group   consecutive cells of one class; in regression, all cells
//   layer   one amount for every cell; layer 0 holds the weights
//   plane   what is summed: layer 0 has a plane for each group, and each further layer has one
//   cut     a code; cells with a greater code go right
//   strip   one vector of cuts
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/dispatch.hpp"
#include "split/batch.hpp"

namespace gapforest::split {

using Amount = std::int32_t;

// The cuts that are spread over a column: one vector of the widest kind.
constexpr int kSpreadCuts = 16;
// Up to this many cells, trying every cut costs no more than spreading some and refining.
constexpr int kFewCells = 32;
// The most cells that are summed in bytes before those are emptied.
constexpr int kLongestRun = 256;
// Room for a plane's sums.
constexpr std::ptrdiff_t kPlaneStride = 96;

// The amounts of a node's cells, or of some of them.
struct Cells {
  int count;
  // By group, one past its last cell.
  std::int32_t* group_ends;
  // Layers x cells.
  Amount* amounts;
  std::ptrdiff_t layer_stride;
  // By plane, the sum of the node's other cells that go right at every cut to be tried.
  Amount* carried;
};

// What the kernels know about the whole node.
struct Screen {
  int n_groups;
  int n_layers;
  // Planes from here on are not scored. The first of them, if any, counts rows.
  int n_scored;
  // The heaviest group. Its deviation follows from the others', free of rounding errors.
  int heaviest;
  // If not by entropy then by variance, which for class indicators is the Gini impurity.
  bool is_by_entropy;
  Amount weight;
  Amount min_weight;
  // Above 1 only if there is a plane that counts rows.
  Amount min_rows;
  // So many cells, a multiple of kPadding, can be summed in four bytes. Zero if too few can.
  int byte_run;
  // By plane: the total, and its ratio to the node's weight.
  const Amount* totals;
  const float* rates;
  // Scratch space, planes x kPlaneStride.
  Amount* sums;
};

// The gain of a cut that leaves too little on one side. All others gain zero or more.
constexpr float kNoGain = -1;

// The best cut of some columns.
struct Finding {
  float gain;
  int column;
  Code cut;
  // The codes between the cuts next to it, if any there were not tried.
  Window doubt;
};

// A column in which the middle of the node lies between two neighbouring cuts.
struct Crowd {
  int column;
  Window gap;
};

struct Crowds {
  int count;
  Crowd* items;
};

// Where the cuts of a column lie.
struct Spread {
  // Of its range, rising from 0 to 1.
  const float* shares;
  // Whether they are rounded to 255 places in the range, so that bytes can be compared.
  bool is_coarse;
};

// Each search takes some `columns` of a batch, which must all have the given cells.
struct ScreenKernels {
  // Tries the cut below each of at most kFewCells cells.
  Finding (*try_every_cut)(const Screen& node, const Cells& cells, const Batch& batch,
                           ColumnSet columns);
  // Tries kSpreadCuts cuts of each column, which are all there are if its range is short. Lists the
  // crowded columns.
  Finding (*try_spread_cuts)(const Screen& node, const Cells& cells, const Batch& batch,
                             ColumnSet columns, Spread spread, Crowds& crowds);
  // Tries one cut of each column.
  Finding (*try_given_cuts)(const Screen& node, const Cells& cells, const Batch& batch,
                            ColumnSet columns, const Code* cuts);

  // Copies the cells in `window`, and their codes, and carries those above it.
  void (*narrow)(const Screen& node, const Cells& cells, const Code* codes, Window window,
                 Cells& kept, Code* kept_codes);

  // Both set amounts to the whole part of a product and return their total.
  // weight * scale, but at least 1.
  Amount (*scale_weights)(const double* weights, int count, double scale, Amount* amounts);
  // weight * (target - origin) * scale. If weights are whole, they may be applied last.
  Amount (*scale_targets)(const double* weights, const double* targets, int count, double origin,
                          double scale, bool weigh_last, Amount* amounts);

  static const ScreenKernels baseline, avx2, avx512;
};

}  // namespace gapforest::split
