#pragma once

#include <cstdint>

namespace gapforest::testing {

// A kernel table, since doctest's inline functions must not be compiled for a wide instruction set.
struct LaneChecks {
  using Report = void (*)(const char* operation, bool agrees);

  // Compares every lane operation with a scalar loop. `random` holds kRandomWords arbitrary words.
  void (*run)(const std::int32_t* random, Report report);
  int n_lanes;

  static constexpr int kRandomWords = (4 * 16) + 1;
  static const LaneChecks baseline, avx2, avx512;
};

}  // namespace gapforest::testing
