// SIMD vectors as the vector extension of GCC and Clang has them, and the operations that need no
// intrinsic. Arithmetic, comparisons, `?:` and `[]` work lane by lane as C++ operators.
//
// Kernels are compiled once for each instruction set (see dispatch.hpp). The linker keeps just one
// copy of an inline function, and might pick one that the processor cannot run. So everything here
// lives in a namespace that is named after the instruction set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "base/types.hpp"

// The build defines this for kernels. All other code is compiled for the baseline.
#ifndef GAPFOREST_KERNEL_ISA
#define GAPFOREST_KERNEL_ISA baseline
#endif

namespace gapforest::simd {
inline namespace GAPFOREST_KERNEL_ISA {

// The number of 32-bit lanes in a register.
#ifdef __AVX512F__
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

template <class T, std::size_t kCount>
struct VectorType {
  using Type [[gnu::vector_size(sizeof(T) * kCount)]] = T;
};

// One lane is a plain number, which compilers handle better than a vector of one.
template <class T>
struct VectorType<T, 1> {
  using Type = T;
};

// `kCount` lanes of T; by default, a whole register.
template <class T, std::size_t kCount = sizeof(std::int32_t) * kLanes / sizeof(T)>
using Vec = typename VectorType<T, kCount>::Type;

using Bytes = Vec<std::int8_t>;
using Shorts = Vec<std::uint16_t>;
using SignedShorts = Vec<std::int16_t>;
using Ints = Vec<std::int32_t>;
using Floats = Vec<float>;
using Doubles = Vec<double>;
// 64-bit integers. Whether a comparison gives `long` or `long long` depends on the compiler.
using Longs = decltype(Doubles{} < Doubles{});
// Four lanes, whatever the instruction set.
using Quad = Vec<std::int32_t, 4>;

// Bit i stands for lane i.
using Mask = std::uint32_t;

struct Pair {
  Ints first;
  Ints second;
};

constexpr std::int32_t kMaxByte = 127;

template <class Vector, class = void>
struct LaneType {
  using Type = Vector;
};

template <class Vector>
struct LaneType<Vector, std::void_t<decltype(std::declval<Vector>()[0])>> {
  using Type = std::decay_t<decltype(std::declval<Vector>()[0])>;
};

// The type of one lane.
template <class Vector>
using Lane = typename LaneType<Vector>::Type;

// Loads and stores need no alignment.
template <class Vector = Ints>
Vector load(const void* source) {
  Vector lanes;
  std::memcpy(&lanes, source, sizeof lanes);
  return lanes;
}

// Not a memcpy: GCC may split that in two, and a later load of the whole would wait for both.
template <class Vector>
void store(void* target, Vector lanes) {
  struct [[gnu::packed, gnu::may_alias]] Unaligned {
    Vector lanes;
  };
  static_cast<Unaligned*>(target)->lanes = lanes;
}

// Subtracting zero, unlike adding it, keeps -0.0, so the compiler drops the subtraction.
template <class Vector = Ints>
Vector broadcast(Lane<Vector> value) {
  return value - Vector{};
}

// 0, 1, 2, ...
template <class Vector = Ints>
Vector iota() {
  Vector numbers{};
  constexpr int kCount = sizeof numbers / sizeof numbers[0];
  for (int lane = 0; lane < kCount; ++lane) numbers[lane] = lane;
  return numbers;
}

template <class Vector, class Make, int... kLane>
[[gnu::always_inline]] inline Vector generate(Make make,
                                              std::integer_sequence<int, kLane...> /*lanes*/) {
  return Vector{make(kLane)...};
}

// Lane i gets make(i).
template <class Vector = Ints, class Make>
[[gnu::always_inline]] inline Vector generate(Make make) {
  constexpr int kLaneBytes = sizeof(Lane<Vector>);
  return generate<Vector>(make, std::make_integer_sequence<int, sizeof(Vector) / kLaneBytes>{});
}

// These also serve kernels for plain numbers, since std::min would be shared between the sets.
template <class Vector>
Vector min(Vector a, Vector b) {
  return a < b ? a : b;
}

template <class Vector>
Vector max(Vector a, Vector b) {
  return a > b ? a : b;
}

inline Floats to_floats(Ints lanes) { return __builtin_convertvector(lanes, Floats); }

// Rounds toward zero.
inline Ints to_ints(Floats lanes) { return __builtin_convertvector(lanes, Ints); }

// The mask of the first `count` 32-bit lanes, or of all if there are fewer.
inline Mask first_n(int count) {
  return (Mask{1} << static_cast<Mask>(count < kLanes ? count : kLanes)) - 1;
}

}  // namespace GAPFOREST_KERNEL_ISA
}  // namespace gapforest::simd
