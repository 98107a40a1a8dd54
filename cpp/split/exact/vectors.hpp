// Arrays of positions x kWidth lanes, read and written a position at a time. Only the kernels of
// the exact search include this.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/lanes.hpp"

namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

template <int kWidth>
struct SweepVectors {
  using Keys = Vec<std::int32_t, kWidth>;
  using Words = Vec<std::uint32_t, kWidth>;
  using Reals = Vec<double, kWidth>;
  using Bits = Vec<std::uint64_t, kWidth>;

  template <class T>
  static T* at(T* array, std::ptrdiff_t position) {
    return array + (position * kWidth);
  }

  static Reals all(double value) { return broadcast<Reals>(value); }
  static Reals read(const double* array, int position) { return load<Reals>(at(array, position)); }
  static void write(double* array, int position, Reals lanes) { store(at(array, position), lanes); }
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
