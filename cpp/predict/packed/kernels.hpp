// The vector kernels of the packed router, and the plain data that they read and write.
//
//   key         an unsigned integer that sorts like the value it stands for: one byte for whole
//               numbers up to 255, 32 bits for a float, 64 for a double
//   strip       the keys of kStripRows consecutive rows, stored column after column
//   cut         a split's threshold as a key: the least key that goes right
//   top splits  the splits near a tree's root that most rows pass. It is cheaper to compare a whole
//               strip with each of them, in vectors, than to walk each row through them.
//   exit        a node just below the top splits, where some rows leave them and begin to walk
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace gapforest::model {
struct Node;
}  // namespace gapforest::model

namespace gapforest::predict {

// Few enough that a narrow table's strip stays in L1; enough that a column of bytes fills whole
// vectors.
constexpr std::size_t kStripRows = 256;
// Rows are transposed in squares whose side is a vector that every instruction set has.
constexpr std::size_t kSquareBytes = 16;

// All rows begin at exit 0, the root. Top split number s divides the rows of one exit: those that
// go left keep its number, and those that go right get the new number s + 1.
struct TopSplit {
  std::uint64_t cut;
  // The offset of the feature's column in a strip.
  std::uint32_t column;
  std::uint32_t exit_number;
};
// An exit's number must fit a key of one byte.
constexpr std::size_t kMaxTopSplits = 255;

// What converting some values to keys found out about them.
struct KeyReport {
  // False if the key type cannot hold some value exactly, or a value is infinite.
  bool is_exact;
  bool has_missing;
};

// In `pure_slots`, marks a node that is not a pure leaf.
constexpr std::uint8_t kNotPure = 255;

// The index of a node in the one array that holds all the trees packed together.
using PackedId = std::uint32_t;
// With byte keys, an index and a key share a link of 32 bits.
constexpr std::size_t kMaxPackedNodes = (std::size_t{1} << 24U) - 1;

// An integer that holds a PackedId above a key.
template <class Key>
using LinkFor =
    std::conditional_t<sizeof(Key) == 1, std::uint32_t,
                       std::conditional_t<sizeof(Key) == 4, std::uint64_t, __uint128_t>>;
template <class Key>
constexpr unsigned kKeyBits = 8 * sizeof(Key);

// A node whose comparison is done by the carry of an addition. With
//
//   link = (right child << kKeyBits) - cut,    next node = (link + key) >> kKeyBits,
//
// a key below the cut leads to the node before the right child, which is the left child. A step is
// thus three loads, an addition and a shift. A leaf has link = (itself << kKeyBits), so a walk may
// take several steps before it checks whether it has arrived.
template <class Key>
struct PackedNode {
  // A LinkFor<Key> in 32-bit words, which need no padding and can be written with vectors.
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): see kernels.cpp
  std::uint32_t link[sizeof(LinkFor<Key>) / 4];
  // The offset of the feature's column in a strip.
  std::uint32_t column;
};

// The kernels for one type of key.
template <class Key>
struct KeyKernels {
  // These three convert values to keys. NaN gets the key 0.
  KeyReport (*from_bytes)(const std::uint8_t* values, std::size_t count, Key* keys);
  KeyReport (*from_floats)(const float* values, std::size_t count, Key* keys);
  KeyReport (*from_doubles)(const double* values, std::size_t count, Key* keys);
  // Packs one tree, whose root gets the index `root`, as if every split were a threshold. A split
  // that sends NaN right reads the column `missing_right_offset` further on (see KeyTable). Also
  // fills `pure_slots`, as RoutedRows defines it, if all slots are below kNotPure.
  void (*pack)(const model::Node* nodes, std::size_t n_nodes, PackedId root,
               std::uint32_t missing_right_offset, PackedNode<Key>* packed,
               std::uint8_t* pure_slots);
  // Applies the top splits to a strip, and sets exits[row] for each of its rows.
  void (*find_exits)(const Key* strip, const TopSplit* splits, std::size_t n_splits, Key* exits);
  // Copies kSquareRows rows of `n_columns` keys, a multiple of kSquareRows, into a strip's columns.
  void (*copy_to_strip)(const Key* rows, std::size_t n_columns, Key* strip);
  // How many keys `find_exits` compares in one instruction.
  std::size_t n_lanes;

  static constexpr std::size_t kSquareRows = kSquareBytes / sizeof(Key);
};

struct PackedKernels {
  KeyKernels<std::uint8_t> bytes;
  KeyKernels<std::uint32_t> floats;
  KeyKernels<std::uint64_t> doubles;

  template <class Key>
  [[nodiscard]] const KeyKernels<Key>& of() const {
    if constexpr (sizeof(Key) == 1) return bytes;
    if constexpr (sizeof(Key) == 4) return floats;
    if constexpr (sizeof(Key) == 8) return doubles;
  }

  static const PackedKernels baseline, avx2, avx512;
};

}  // namespace gapforest::predict
