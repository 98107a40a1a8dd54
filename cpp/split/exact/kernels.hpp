// The inner loops of the exact search, which is CART's sort and sweep: sort a column's rows by
// code, then score every cut from running sums, in double precision.
//
// Each vector lane holds a different column, so nothing branches on the data and a small node costs
// little. A lane does the same arithmetic at any width, so neither the number of lanes nor the
// instruction set changes a result.
//
//   position  a place in a column's sorted order; cut p lies between positions p and p + 1
//   key       what is sorted: a row's index in the low bits, and its code above them
//   term      what a row adds to a running sum: its weight times its response
//   score     minus the weighted impurity of one side, up to terms that no cut changes
#pragma once

#include <cstdint>

#include "simd/dispatch.hpp"
#include "split/batch.hpp"
#include "task/criterion.hpp"

namespace gapforest::split {

// The sorting network works on whole blocks of this many positions.
constexpr int kSortBlock = 8;
constexpr int kMaxSweepWidth = 8;
// Keys are not negative.
constexpr int kKeyBits = 31;
// The running sums of this many class indicators stay in registers.
constexpr int kMaxIndicators = 12;
// Up to this many rows, trying every response as each side's median is quicker than tracking it.
constexpr int kFewMedians = 96;
// The gain of a cut that is not allowed.
constexpr double kForbidden = -kInfinity;

// Some columns of one node. Arrays are positions x lanes, with room for a whole last block.
struct SweepLanes {
  int count;
  // The low bits of a key, which hold the row's index.
  int row_bits;
  std::int32_t* keys;
  double* weights;
  double* terms;
  // By cut: the sum of both sides' scores so far, or kForbidden. The last entry has the whole node
  // on its left, so it holds the score that a cut must improve on.
  double* gains;
};

[[gnu::always_inline]] inline std::uint32_t row_of(const SweepLanes& lanes, std::int32_t key) {
  return static_cast<std::uint32_t>(key) & ((1U << static_cast<unsigned>(lanes.row_bits)) - 1);
}

// What both sides of a cut must satisfy.
struct SideLimits {
  int min_rows;
  double min_weight;
  // Only for a column under a monotonic constraint: the bounds of a side's mean response.
  double lowest;
  double highest;
};

struct LaneCut {
  double gain;
  int lane;
  int position;
};

// The kernels for one number of lanes, in the order in which they are called. Arrays that are
// passed beside `lanes` go by the rows' indices in the node.
struct SweepPasses {
  int width;
  // A sorting network does more work than a radix sort, but for all lanes at once. It is the
  // quicker up to this many rows.
  int max_network_rows;
  // Writes sorted keys. Each code, less the least of its column, must fit above the row's index.
  void (*sort)(const SweepLanes& lanes, const NodeColumn* columns, int n_columns);
  // Sets the gains to zero, but forbids the cuts between equal codes, and those against the limits.
  void (*start)(const SweepLanes& lanes, const double* weights, const SideLimits& limits);
  // Forbids the cuts whose means go against their lane's sign, or out of bounds. `scratch` is as
  // large as the gains.
  void (*constrain)(const SweepLanes& lanes, const double* terms, const double* signs,
                    const SideLimits& limits, double* scratch);

  // Each of these four adds the scores of an output to the gains.
  // For numbers; or for two classes, whose responses are 0 and 1.
  void (*add_sums)(task::Criterion criterion, const SweepLanes& lanes, const double* terms);
  // For classes numbered from 0. `scratch` holds n_classes x lanes.
  void (*add_classes)(task::Criterion criterion, const SweepLanes& lanes,
                      const std::int32_t* classes, int n_classes, double* scratch);
  // The Gini scores of several outputs at once. A row has one bit set for its class in each.
  void (*add_indicators)(const SweepLanes& lanes, const std::uint64_t* indicators, int n_bits);
  // Takes the responses themselves, less their median, of at most kFewMedians rows.
  void (*add_absolute_error)(const SweepLanes& lanes, const double* responses);

  // The best cut of the first `n_columns` lanes. Ties go to the first lane, then the lowest cut.
  LaneCut (*pick)(const SweepLanes& lanes, int n_columns);
};

struct SweepKernels {
  // One lane; up to four; and a whole vector.
  SweepPasses single;
  SweepPasses narrow;
  SweepPasses wide;

  static const SweepKernels baseline, avx2, avx512;
};

}  // namespace gapforest::split
