// A few trees rewritten for one tile of keys, to take many rows to their leaves in few
// instructions. It is scratch space: packing costs little more than bringing a tree into the cache.
//
// A tree's busiest splits, its crown, are put to all the rows of a strip with vectors. From there
// each row walks alone, without a branch. The walks use no vector gathers, which are slower than
// plain loads on AMD processors and on Intel ones with the microcode against Downfall.
#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.hpp"
#include "model/forest.hpp"
#include "predict/key_tile.hpp"

namespace gapforest::predict {

// The bytes that the level sets of `tree` take when it is packed.
std::size_t packed_level_bytes(const model::Tree& tree);

// Walk number t * kStripRows + r takes row r of a strip through packed tree number t.
using Walk = std::uint16_t;
// Their walks for one strip are listed on the stack.
constexpr std::size_t kMaxPackedTrees = 8;

template <class Key>
class PackedTrees {
 public:
  // Packs trees begin .. end - 1, which have no oblique splits and at most kMaxPlaces nodes in all.
  // `walked_share` of the rows will be asked for.
  void pack(const model::Forest& forest, std::size_t begin, std::size_t end, KeyTile<Key>& tile,
            double walked_share);

  // Both set leaves[walk] for a strip of that tile: for its first rows in every tree, or for the
  // listed walks. The other walks get arbitrary numbers.
  void route_rows(const Key* strip, std::size_t n_rows, NodeId* leaves) const;
  void route_listed(const Key* strip, Span<const Walk> walks, NodeId* leaves) const;

  // As in Arrivals.
  [[nodiscard]] const std::uint8_t* slots(std::size_t tree) const {
    return has_slots_ ? &slots_[crowns_[tree].root] : nullptr;
  }

 private:
  struct Crown {
    Place root;
    bool is_whole_tree;
    std::vector<CrownSplit> splits;
    // By group, the place at which its rows leave the crown.
    std::vector<Place> exits;
  };

  // Rows also move one place on if goes_right_[first + min(key, last_level)] is 1.
  struct Lookup {
    std::uint32_t first;
    std::uint32_t last_level;
  };

  void pack_level_sets(const model::Tree& tree, Place root, KeyTile<Key>& tile);
  void choose_crown(const model::Tree& tree, double walked_share, Crown& crown) const;

  // Sets places[walk] to where each walk leaves its crown.
  void sift(const Key* strip, Place* places) const;
  // Calls use(walker) with a Walker (see the source) for this strip.
  template <class Use>
  void with_walker(const Key* strip, Place* places, Use use) const;
  void to_nodes(Place* places) const;

  const KeyKernels<Key>* kernels_ = nullptr;
  std::vector<Crown> crowns_;
  bool has_slots_ = false;
  // These three go by place. There are no lookups without level sets.
  Buffer<PackedNode<Key>> nodes_;
  Buffer<std::uint8_t> slots_;
  std::vector<Lookup> lookups_;
  std::vector<std::uint8_t> goes_right_;
};

}  // namespace gapforest::predict
