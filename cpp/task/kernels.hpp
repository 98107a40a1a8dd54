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
  // Divides the ascending `numbers` into consecutive runs: run r has those below ends[r] that no
  // earlier run has. If `weights` is null, every row weighs 1.
  void (*weigh_runs)(const RowId* numbers, const std::int32_t* weights, int count,
                     Span<const RowId> ends, Run* runs);
  // The same for just two runs, of which the first has the numbers below `end`.
  void (*weigh_two_runs)(const RowId* numbers, const std::int32_t* weights, int count, RowId end,
                         Run* runs);

  static const Kernels baseline, avx2, avx512;
};

}  // namespace gapforest::task
