#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

namespace gapforest::simd {

// Sixteen bytes: the vector that every processor has.
template <class T>
struct SmallVector {
  using Type [[gnu::vector_size(16)]] = T;
  static constexpr std::size_t kSize = 16 / sizeof(T);

  // Lanes from kFirst on of `a` and `b`, in turns.
  template <std::size_t kFirst, std::size_t... kLane>
  static Type zip(Type a, Type b, std::index_sequence<kLane...> /*lanes*/) {
    return Type{(kLane % 2 == 0 ? a : b)[kFirst + (kLane / 2)]...};
  }
};

// target(j)[i] = source(i)[j], for i below `n_sources` and j below `n_targets`.
template <class T, class Source, class Target>
void transpose(std::size_t n_sources, std::size_t n_targets, Source source, Target target) {
  using Vector = typename SmallVector<T>::Type;
  constexpr std::size_t kSize = SmallVector<T>::kSize;
  constexpr auto kLanes = std::make_index_sequence<kSize>();
  const std::size_t whole_sources = n_sources / kSize * kSize;
  const std::size_t whole_targets = n_targets / kSize * kSize;
  const auto copy_singly = [&](std::size_t first_source, std::size_t begin, std::size_t end) {
    for (std::size_t j = begin; j < end; ++j) {
      for (std::size_t i = first_source; i < n_sources; ++i) target(j)[i] = source(i)[j];
    }
  };
  for (std::size_t j = 0; j < whole_targets; j += kSize) {
    for (std::size_t i = 0; i < whole_sources; i += kSize) {
      Vector block[kSize];  // NOLINT(modernize-avoid-c-arrays): a template drops the vector's size.
      for (std::size_t k = 0; k < kSize; ++k) std::memcpy(&block[k], source(i + k) + j, 16);
#pragma GCC unroll 4
      for (std::size_t round = 1; round < kSize; round *= 2) {
        Vector zipped[kSize];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
        for (std::size_t k = 0; k < kSize / 2; ++k) {
          const Vector other = block[k + (kSize / 2)];
          zipped[2 * k] = SmallVector<T>::template zip<0>(block[k], other, kLanes);
          zipped[(2 * k) + 1] = SmallVector<T>::template zip<kSize / 2>(block[k], other, kLanes);
        }
        for (std::size_t k = 0; k < kSize; ++k) block[k] = zipped[k];
      }
      for (std::size_t k = 0; k < kSize; ++k) std::memcpy(target(j + k) + i, &block[k], 16);
    }
    copy_singly(whole_sources, j, j + kSize);
  }
  copy_singly(0, whole_targets, n_targets);
}

}  // namespace gapforest::simd
