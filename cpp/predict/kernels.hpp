// The vector kernels of prediction. They work on strips: kStripRows rows, column after column, of
// keys, which are unsigned integers in the order of the values that they stand for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace gapforest::model {
struct Node;
}  // namespace gapforest::model

namespace gapforest::predict {

// A strip of a narrow table stays in L1, and a column of bytes is a whole number of vectors.
constexpr std::size_t kStripRows = 256;
// Rows are transposed in squares whose side is a vector that every instruction set has.
constexpr std::size_t kBlockBytes = 16;

// The crown of a tree is its busiest splits. It sorts rows into numbered groups: all begin in group
// 0, and split number s moves to group s + 1 the rows of its `group` that go right.
struct CrownSplit {
  // Keys from this one on go right.
  std::uint64_t bound;
  // Where the keys begin in the strip.
  std::uint32_t column;
  std::uint32_t group;
};
// A group's number fits a byte.
constexpr std::size_t kMaxCrownSplits = 255;

// What is known of some values once they have been turned into keys.
struct KeyReport {
  // No two values may share a key. Infinity, which is an error, has none.
  bool is_exact;
  bool has_missing;
};

// Stands for a leaf with several slots, in a forest whose slots all have lower numbers.
constexpr std::uint8_t kMixedLeaf = 255;

// The number of a node among those of all the trees that are packed together.
using Place = std::uint32_t;
// A place and a byte fit in 32 bits.
constexpr std::size_t kMaxPlaces = (std::size_t{1} << 24U) - 1;

// Twice as wide as a key, or more.
template <class Key>
using LinkFor =
    std::conditional_t<sizeof(Key) == 1, std::uint32_t,
                       std::conditional_t<sizeof(Key) == 4, std::uint64_t, __uint128_t>>;
template <class Key>
constexpr unsigned kKeyBits = 8 * sizeof(Key);

// A row goes on to place (link + key) >> kKeyBits, so a step is three loads, a sum and a shift. A
// split's link is its right child's place, shifted, less the least key that goes there. A leaf
// leads to itself, so a walk can take several steps before it asks where it is.
template <class Key>
struct PackedNode {
  // In words, so that nodes lie close and are written with vectors.
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): see kernels.cpp
  std::uint32_t link[sizeof(LinkFor<Key>) / 4];
  // Where the keys begin in the strip.
  std::uint32_t column;
};

// Bytes stand for themselves, and wider keys for the floats or doubles of their width. NaN gets 0.
template <class Key>
struct KeyKernels {
  KeyReport (*from_bytes)(const std::uint8_t* values, std::size_t count, Key* keys);
  KeyReport (*from_floats)(const float* values, std::size_t count, Key* keys);
  KeyReport (*from_doubles)(const double* values, std::size_t count, Key* keys);
  // Packs a tree from place `root` on, as if all splits were thresholds. Those that send NaN right
  // read their keys `mirror` further on in the strip. Sets slots[node] as in Arrivals.
  void (*pack)(const model::Node* nodes, std::size_t n_nodes, Place root, std::uint32_t mirror,
               PackedNode<Key>* packed, std::uint8_t* slots);
  // Puts every row of the strip to every split of the crown, and sets groups[row].
  void (*sift)(const Key* strip, const CrownSplit* splits, std::size_t n_splits, Key* groups);
  // Copies kBlockRows rows of `n_columns` keys, a multiple of kBlockRows, into a strip's columns.
  void (*transpose)(const Key* rows, std::size_t n_columns, Key* strip);
  // How many keys `sift` compares at a time.
  std::size_t n_lanes;

  static constexpr std::size_t kBlockRows = kBlockBytes / sizeof(Key);
};

struct PredictKernels {
  KeyKernels<std::uint8_t> bytes;
  KeyKernels<std::uint32_t> floats;
  KeyKernels<std::uint64_t> doubles;

  template <class Key>
  [[nodiscard]] const KeyKernels<Key>& of() const {
    if constexpr (sizeof(Key) == 1) return bytes;
    if constexpr (sizeof(Key) == 4) return floats;
    if constexpr (sizeof(Key) == 8) return doubles;
  }

  static const PredictKernels baseline, avx2, avx512;
};

}  // namespace gapforest::predict
