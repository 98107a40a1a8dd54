// A few trees, rewritten to route the keys of one KeyTable (see kernels.hpp for the terms). This is
// scratch space: packing a tree costs little more than bringing it into the cache.
//
// Routing a strip has two stages. Each tree's top splits take all rows to their exits with vectors.
// From there a Walker takes each row to its leaf.
#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.hpp"
#include "model/forest.hpp"
#include "predict/packed/key_table.hpp"
#include "predict/packed/walker.hpp"

namespace gapforest::predict {

// The size of the lookup tables that replace the level sets and orders of `tree`.
std::size_t packed_level_bytes(const model::Tree& tree);

template <class Key>
class PackedTrees {
 public:
  // Packs trees begin .. end - 1: at most kMaxPackedTrees, with at most kMaxPackedNodes nodes in
  // all and no oblique split. `walked_share` is the share of the rows whose leaves will be wanted.
  void pack(const model::Forest& forest, std::size_t begin, std::size_t end, KeyTable<Key>& table,
            double walked_share);

  // Both route one strip of the table and set leaves[walk]: for the first `n_rows` rows in every
  // tree, or for the listed walks only. The other entries get arbitrary numbers.
  void route_rows(const Key* strip, std::size_t n_rows, ReadAhead read_ahead, NodeId* leaves) const;
  void route_listed(const Key* strip, Span<const Walk> walks, ReadAhead read_ahead,
                    NodeId* leaves) const;

  // See RoutedRows::pure_slots.
  [[nodiscard]] const std::uint8_t* pure_slots(std::size_t tree) const {
    return has_pure_slots_ ? &pure_slots_[tops_[tree].root] : nullptr;
  }

 private:
  // The top splits of one tree.
  struct Top {
    PackedId root;
    bool is_whole_tree;
    std::vector<TopSplit> splits;
    // By exit, its node.
    std::vector<PackedId> exits;
  };

  // The link of a split on levels leads to its left child. The walk then adds 1 if
  // ranks_[first + min(key, last_level)] > cut. The ranks of a subset are 0 and 1.
  struct Lookup {
    std::uint32_t first;
    model::Level last_level;
    model::Rank cut;
  };

  void pack_level_splits(const model::Tree& tree, PackedId root, KeyTable<Key>& table);
  void choose_top(const model::Tree& tree, double walked_share, Top& top) const;

  // Sets node_ids[walk] to the exit at which each walk begins.
  void find_exits(const Key* strip, PackedId* node_ids) const;
  // Calls use(walker) with the cheapest Walker that these trees allow.
  template <class Use>
  void with_walker(const Key* strip, PackedId* node_ids, ReadAhead& read_ahead, Use use) const;
  // Turns each PackedId into the node's number within its own tree.
  void to_tree_numbering(PackedId* node_ids) const;

  const KeyKernels<Key>* kernels_ = nullptr;
  std::vector<Top> tops_;
  bool has_pure_slots_ = false;
  // These three are indexed by PackedId. `lookups_` is empty if no tree splits on levels.
  Buffer<PackedNode<Key>> nodes_;
  Buffer<std::uint8_t> pure_slots_;
  std::vector<Lookup> lookups_;
  std::vector<model::Rank> ranks_;
};

}  // namespace gapforest::predict
