// A tree rewritten for one tile of keys, to take many rows to their leaves in few instructions.
// It is scratch space: packing costs little more than bringing the tree into the cache.
//
// The busiest splits, the crown, are put to all the rows of a strip with vectors. From there each
// row walks alone, without a branch. The walks use no vector gathers, which are slower than plain
// loads on AMD processors and on Intel ones with the microcode against Downfall.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "base/buffer.hpp"
#include "model/tree.hpp"
#include "predict/key_tile.hpp"

namespace gapforest {

// The bytes that the level sets of `tree` take when it is packed.
std::size_t packed_level_bytes(const Tree& tree);

template <class Key>
class PackedTree {
 public:
  // `tree` has no oblique splits. `walked_share` of the rows will be asked for.
  void pack(const Tree& tree, KeyTile<Key>& tile, double walked_share);

  // Sets leaves[row] for the listed rows of a strip of that tile, and writes all its kStripRows.
  void route(const Key* strip, Span<const std::uint8_t> rows, NodeId* leaves) const;

 private:
  using Word = WordFor<Key>;

  // Rows also go to the place before kRight if goes_left_[first + min(key, last_level)] is 1.
  struct Lookup {
    std::uint32_t first;
    std::uint32_t last_level;
  };

  void pack_level_sets(const Tree& tree, KeyTile<Key>& tile);
  void choose_crown(const Tree& tree, double walked_share);

  // Takes the listed rows from places[row] to the places of their leaves.
  template <bool kHasLevelSets>
  void walk(const Key* strip, Span<const std::uint8_t> rows, std::uint32_t* places) const;

  const KeyKernels<Key>* kernels_ = nullptr;
  Buffer<Word> words_;
  // By place; there are none without level sets.
  std::vector<Lookup> lookups_;
  std::vector<std::uint8_t> goes_left_;

  std::vector<CrownSplit> crown_;
  // By group, the place at which its rows leave the crown.
  std::vector<std::uint32_t> exits_;
  bool exits_are_leaves_ = false;
};

}  // namespace gapforest
