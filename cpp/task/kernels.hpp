// The vector loops that measure a node. Every instruction set gives the same bits.
#pragma once

#include <cstdint>

#include "base/types.hpp"
#include "simd/dispatch.hpp"

namespace gapforest::task {

// The weighted sums of 1, d and d^2, where d = target - origin.
struct Moments {
  double weight;
  double first;
  double second;
  // Whether every d is zero.
  bool is_constant;
};

// Some consecutive rows.
struct Run {
  int count;
  std::int32_t weight;
};

// Arrays need kPadding spare elements, and `count` is at least 1.
struct Kernels {
  Moments (*moments)(const double* weights, const double* targets, int count, double origin);
  // Both describe those of the ascending `numbers` that are below `end`.
  int (*count_below)(const RowId* numbers, int count, RowId end);
  Run (*weigh_below)(const RowId* numbers, const std::int32_t* weights, int count, RowId end);

  static const Kernels baseline, avx2, avx512;
};

}  // namespace gapforest::task
