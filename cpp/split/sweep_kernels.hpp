// The inner loops of the sweep, which scores every cut in double precision. Each lane of a vector
// holds one column, so there is no branch on the data and a small node costs little. A lane does
// the same arithmetic at any width, so neither the width nor the instruction set changes a result.
//
//   key       a row's number within the node, below bits that differ where the codes do
//   position  a place in a column's sorted order; cut p lies between positions p and p + 1
#pragma once

#include <cstdint>

#include "simd/dispatch.hpp"
#include "split/batch.hpp"

namespace gapforest::split {

// The network sorts whole blocks of this many positions.
constexpr int kSortBlock = 8;
constexpr int kMaxSweepWidth = 8;
// Keys are not negative.
constexpr int kKeyBits = 31;
// Sums for this many classes stay in registers.
constexpr int kMaxFlags = 12;
// Up to this many rows, trying every target as each side's median is quicker than tracking it.
constexpr int kFewMedians = 96;
constexpr double kForbidden = -kInfinity;

// Some columns of one node. Arrays are positions x lanes, with room for a whole last block.
struct SweepLanes {
  int count;
  int row_bits;
  std::int32_t* keys;
  double* weights;
  double* amounts;
  // By cut: the sum of both sides' scores so far, or kForbidden. The last has the whole node on its
  // left, so it holds what the others must improve on.
  double* gains;
};

// Static, so that no instruction set's build of it is shared with another.
static inline std::uint32_t row_of(const SweepLanes& lanes, std::int32_t key) {
  return static_cast<std::uint32_t>(key) & ((1U << static_cast<unsigned>(lanes.row_bits)) - 1);
}

// What both sides of a cut must satisfy.
struct SideLimits {
  int min_rows;
  double min_weight;
  // Only for a constrained column: the bounds of the mean of the amounts.
  double lowest;
  double highest;
};

struct LaneCut {
  double gain;
  int lane;
  int position;
};

// The kernels for one number of lanes. Their further arrays are by row of the node.
struct SweepPasses {
  // Adds one output to the gains. An amount is a row's weight times its target.
  using AddSums = void (*)(const SweepLanes& lanes, const double* amounts);
  // The same for classes, numbered from 0. `room` holds n_classes x lanes.
  using AddClasses = void (*)(const SweepLanes& lanes, const std::int32_t* classes, int n_classes,
                              double* room);

  int width;
  // The network does more work than a radix sort, but shares it among the lanes. It is the quicker
  // up to this many rows.
  int most_sorted;
  // Makes sorted keys. Each code, less the least of its column, must fit above the row.
  void (*sort)(const SweepLanes& lanes, const NodeColumn* columns, int n_columns);
  // Sets the gains to zero, and forbids cuts within a run of equal codes or against the limits.
  void (*open)(const SweepLanes& lanes, const double* weights, const SideLimits& limits);
  // Forbids the cuts whose means go against their lane's sign, or out of bounds. `room` is as large
  // as the gains.
  void (*constrain)(const SweepLanes& lanes, const double* amounts, const double* signs,
                    const SideLimits& limits, double* room);
  AddSums add_squared_error;
  AddSums add_poisson;
  // This one takes the targets themselves, less their median, of at most kFewMedians rows.
  AddSums add_absolute_error;
  // The target is 1 for the second class, and 0 for the first.
  AddSums add_gini_of_two;
  AddSums add_entropy_of_two;
  AddClasses add_gini;
  AddClasses add_entropy;
  // Adds several outputs at once. A row has a bit set for its class in each.
  void (*add_gini_of_flags)(const SweepLanes& lanes, const std::uint64_t* flags, int n_flags);
  // The best cut of the first lanes; among equals, the first lane's lowest.
  LaneCut (*pick)(const SweepLanes& lanes, int n_columns);
};

struct SweepKernels {
  SweepPasses single;
  SweepPasses narrow;
  SweepPasses wide;

  static const SweepKernels baseline, avx2, avx512;
};

}  // namespace gapforest::split
