// Matrix transposition, in squares whose side is 16 bytes: the vector that every processor has.
// A matrix is given as a function from a row's number to a pointer to its first cell.
#pragma once

#include <cstddef>
#include <utility>

#include "simd/vector.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): see dispatch.hpp.
namespace gapforest::simd {
inline namespace GAPFOREST_KERNEL_ISA {

template <class T>
constexpr std::size_t kSquareSide = 16 / sizeof(T);

// Within each 16 bytes: the lanes of `a` and `b` in turns, from lane kFirst of each.
template <std::size_t kFirst, class Vector, std::size_t... kLane>
Vector zip(Vector a, Vector b, std::index_sequence<kLane...> /*lanes*/) {
  constexpr std::size_t kSide = kSquareSide<Lane<Vector>>;
  return Vector{
      (kLane % 2 == 0 ? a : b)[(kLane / kSide * kSide) + kFirst + (kLane % kSide / 2)]...};
}

// Each 16 bytes of the rows form a square, and this transposes every such square in place. A
// perfect shuffle of all the cells, repeated log2(side) times, does that.
template <class Vector, std::size_t kSide>
[[gnu::always_inline]] inline void transpose_squares(Vector (&rows)[kSide]) {
  static_assert(kSide == kSquareSide<Lane<Vector>>);
  constexpr auto kLaneNumbers = std::make_index_sequence<sizeof(Vector) / sizeof(Lane<Vector>)>();
#pragma GCC unroll 4
  for (std::size_t round = 1; round < kSide; round *= 2) {
    Vector zipped[kSide];
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kSide / 2; ++i) {
      zipped[2 * i] = zip<0>(rows[i], rows[i + (kSide / 2)], kLaneNumbers);
      zipped[(2 * i) + 1] = zip<kSide / 2>(rows[i], rows[i + (kSide / 2)], kLaneNumbers);
    }
    for (std::size_t i = 0; i < kSide; ++i) rows[i] = zipped[i];
  }
}

// target(j)[i] = source(i)[j], for i and j below kSquareSide<T>.
template <class T, class Source, class Target>
[[gnu::always_inline]] inline void transpose_square(Source source, Target target) {
  constexpr std::size_t kSide = kSquareSide<T>;
  Vec<T, kSide> rows[kSide];
  for (std::size_t i = 0; i < kSide; ++i) rows[i] = load<Vec<T, kSide>>(source(i));
  transpose_squares(rows);
  for (std::size_t j = 0; j < kSide; ++j) store(target(j), rows[j]);
}

// target(j)[i] = source(i)[j], for i below `n_sources` and j below `n_targets`.
template <class T, class Source, class Target>
void transpose(std::size_t n_sources, std::size_t n_targets, Source source, Target target) {
  constexpr std::size_t kSide = kSquareSide<T>;
  const std::size_t whole_sources = n_sources / kSide * kSide;
  const std::size_t whole_targets = n_targets / kSide * kSide;
  const auto copy_cells = [&](std::size_t first_source, std::size_t begin, std::size_t end) {
    for (std::size_t j = begin; j < end; ++j) {
      for (std::size_t i = first_source; i < n_sources; ++i) target(j)[i] = source(i)[j];
    }
  };
  for (std::size_t j = 0; j < whole_targets; j += kSide) {
    for (std::size_t i = 0; i < whole_sources; i += kSide) {
      transpose_square<T>([&](std::size_t k) { return source(i + k) + j; },
                          [&](std::size_t k) { return target(j + k) + i; });
    }
    copy_cells(whole_sources, j, j + kSide);
  }
  copy_cells(0, whole_targets, n_targets);
}

}  // namespace GAPFOREST_KERNEL_ISA
}  // namespace gapforest::simd
// NOLINTEND(modernize-avoid-c-arrays)
