// Random streams. A saved model redraws its bags from its seeds, so the numbers produced here are
// part of the file format and must never change.
#pragma once

#include <cstdint>
#include <utility>

#include "base/types.hpp"

namespace gapforest::base {

constexpr std::uint64_t kGoldenGamma = 0x9e3779b97f4a7c15;

// The SplitMix64 finaliser: every input bit affects every output bit.
constexpr std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31U);
}

// An independent seed for each `key`.
constexpr std::uint64_t derive_seed(std::uint64_t seed, std::uint64_t key) {
  return scramble(scramble(seed + kGoldenGamma) + ((key + 1) * kGoldenGamma));
}

// A tree has a stream for each purpose, so that drawing from one never shifts another.
enum class Stream : std::uint8_t { bag, subspace, splits, permutation };

// The SplitMix64 generator.
class Rng {
 public:
  Rng(std::uint64_t tree_seed, Stream stream)
      : state_(derive_seed(tree_seed, static_cast<std::uint64_t>(stream))) {}

  std::uint64_t bits() { return scramble(state_ += kGoldenGamma); }

  // Uniform on [0, 1).
  double uniform() { return fraction_of(bits()); }

  // Uniform on 0 .. bound - 1: the high word of a 128-bit product, as in Lemire's method.
  std::size_t below(std::size_t bound) { return static_cast<std::size_t>(scaled(bound) >> 64U); }

  // The result of `below`, and a uniform fraction made from the bits it leaves over.
  std::pair<std::size_t, double> below_and_fraction(std::size_t bound) {
    const Wide product = scaled(bound);
    return {static_cast<std::size_t>(product >> 64U),
            fraction_of(static_cast<std::uint64_t>(product))};
  }

  // A partial Fisher-Yates shuffle: moves a uniform sample of `count` items to the front.
  template <class T>
  void shuffle_front(Span<T> items, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) std::swap(items[i], items[i + below(items.size - i)]);
  }

 private:
  using Wide = __uint128_t;

  static double fraction_of(std::uint64_t bits) {
    return static_cast<double>(static_cast<std::int64_t>(bits >> 11U)) * 0x1p-53;
  }

  Wide scaled(std::size_t bound) { return Wide{bits()} * bound; }

  std::uint64_t state_;
};

}  // namespace gapforest::base
