// Vectors of a chosen number of lanes, and arrays of them. Only the sweep's kernels include this.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "simd/lanes.hpp"

namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

template <class T, int kWidth>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops a dependent attribute from an alias.
  typedef T Type __attribute__((vector_size(sizeof(T) * kWidth)));
};

// One lane is a plain number, which compilers handle better than a vector of one.
template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};

template <int kWidth>
struct SweepVectors {
  using Keys = typename VectorOf<std::int32_t, kWidth>::Type;
  using Words = typename VectorOf<std::uint32_t, kWidth>::Type;
  using Reals = typename VectorOf<double, kWidth>::Type;
  using Bits = typename VectorOf<std::uint64_t, kWidth>::Type;

  template <class T>
  static T* at(T* array, std::ptrdiff_t position) {
    return array + (position * kWidth);
  }

  static Reals all(double value) { return value - Reals{}; }
  static Reals read(const double* array, int position) { return load<Reals>(at(array, position)); }
  static void write(double* array, int position, Reals lanes) { store(at(array, position), lanes); }

  template <class Vector, class Of, int... kLane>
  static Vector by_lane(Of of, std::integer_sequence<int, kLane...> /*lanes*/) {
    return Vector{of(kLane)...};
  }

  template <class Vector = Reals, class Of>
  static Vector by_lane(Of of) {
    return by_lane<Vector>(of, std::make_integer_sequence<int, kWidth>{});
  }
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
