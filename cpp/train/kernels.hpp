// The vector loops that divide a node's rows between its children.
#pragma once

#include <cstdint>

#include "data/code.hpp"
#include "simd/dispatch.hpp"

namespace gapforest::train {

// Stable partitions: the items whose code is above `cut` move to the end. They return the number of
// the others. All arrays need `count`, which is at least 1, plus kPadding elements. The padding of
// `items` is overwritten, and then restored.
struct Kernels {
  int (*partition_ints)(const data::Code* codes, int count, data::Code cut, std::int32_t* items,
                        void* scratch);
  int (*partition_reals)(const data::Code* codes, int count, data::Code cut, double* items,
                         void* scratch);

  static const Kernels baseline, avx2, avx512;
};

}  // namespace gapforest::train
