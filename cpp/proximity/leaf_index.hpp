// The leaf samples turned inside out: for each leaf, the training rows that count as its members.
//
//   row         a training row, as the user numbers it
//   position    the same row in the index's own numbering: by class, then by the leaves it reaches,
//               so that a leaf's members lie close together
//   large leaf  one with enough members for work on them to be worth sharing between queries
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/buffer.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"
#include "model/sampling.hpp"
#include "proximity/kernels.hpp"

namespace gapforest::proximity {

// A leaf's members are its in-bag rows, all its rows, or its out-of-bag rows.
enum class ProximityKind : std::uint8_t { gap, original, oob };

constexpr std::size_t kLargeLeaf = 64;

// Calls use(item) for each item, but reads several before it uses any. A processor may hold a load
// back behind a store whose address is unknown, so that a loop that scatters waits for each item.
template <class T, class Use>
void read_ahead(Span<const T> items, Use use) {
  const T* next = items.begin();
  for (; items.end() - next >= 4; next += 4) {
    const T first = next[0];
    const T second = next[1];
    const T third = next[2];
    const T fourth = next[3];
    use(first);
    use(second);
    use(third);
    use(fourth);
  }
  for (; next != items.end(); ++next) use(*next);
}

// The positions begin .. end - 1.
struct Stretch {
  RowId begin = 0;
  RowId end = 0;

  [[nodiscard]] std::size_t length() const { return end - begin; }
  [[nodiscard]] bool holds(RowId position) const { return begin <= position && position < end; }
  [[nodiscard]] bool covers(Stretch other) const {
    return begin <= other.begin && other.end <= end;
  }
  [[nodiscard]] Stretch joined_with(Stretch other) const {
    if (length() == 0) return other;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  [[nodiscard]] Stretch in_whole_tiles() const {
    return {begin / kTileLength * kTileLength, (end + kTileLength - 1) / kTileLength * kTileLength};
  }
};

// A leaf's members by rising position: one by one, or else in blocks.
struct Leaf {
  Span<const Member> members;
  Span<const Block> blocks;
  // The leaf's total weight for RF-GAP, and otherwise 1.
  double unit = 1;
  // The part of that weight which the members have: 1, unless the index leaves rows out.
  double share = 1;
  std::uint32_t n_members = 0;
  // Its number among the large leaves, which rises with the tree; or -1.
  std::int32_t large = -1;
  // Of a large leaf: holds all members, and is known without reading them.
  Stretch bounds;

  [[nodiscard]] std::size_t n_items() const { return members.size + blocks.size; }

  [[nodiscard]] const void* items() const {
    return blocks.size > 0 ? static_cast<const void*>(blocks.data) : members.data;
  }

  // There must be a member.
  [[nodiscard]] Stretch extent() const {
    if (blocks.size == 0) return {members[0].position, members[members.size - 1].position + 1};
    return {blocks[0].first, blocks[blocks.size - 1].first + kBlockLength};
  }

  // Only the items that reach into `stretch`. The outer blocks may reach beyond it.
  [[nodiscard]] Leaf around(Stretch stretch) const;

  // Calls use(position, weight). A heavy member may come several times, with parts of its weight.
  template <class Use>
  void for_each_member(Use use) const {
    read_ahead(members, [&](Member member) { use(member.position, member.weight); });
    for (const Block& block : blocks) {
      for (std::uint32_t flags = nonzero_counts(block); flags != 0; flags &= flags - 1) {
        const std::uint32_t shift = __builtin_ctz(flags);
        use(block.first + static_cast<RowId>(shift / Block::kCountBits),
            static_cast<float>((block.counts >> shift) & Block::kMostCount));
      }
    }
  }

  // The same, for the members within `stretch`.
  template <class Use>
  void for_each_member(Stretch stretch, Use use) const {
    around(stretch).for_each_member([&](RowId position, float weight) {
      if (stretch.holds(position)) use(position, weight);
    });
  }

 private:
  // The lowest bit of each count that is not zero.
  static std::uint32_t nonzero_counts(Block block) {
    const std::uint32_t pairs = block.counts | (block.counts >> 2U);
    return (pairs | (pairs >> 1U)) & 0x1111'1111U;
  }
};

// One tree's part of the index.
struct TreeMembers {
  // Most leaves are small, so this is all that a node has. A negative unit marks a large leaf,
  // whose number in the tree is -1 - unit; a float holds it exactly.
  struct Head {
    std::uint32_t begin;
    float unit;
  };
  static_assert(kMaxRows / kLargeLeaf < (1U << 24U));

  // By node, and one more to end the last. Splits have no members.
  Buffer<Head> heads;
  // By node, the weight of its members; empty if that is always the unit.
  std::vector<float> held;
  Buffer<Member> members;
  Buffer<Block> blocks;
  std::vector<Leaf> large_leaves;

  [[nodiscard]] std::size_t n_nodes() const { return heads.size() - 1; }

  [[nodiscard]] Leaf leaf(NodeId node) const {
    const auto [begin, unit] = heads[node];
    if (unit < 0) return large_leaves[static_cast<std::size_t>(-1 - unit)];
    const std::uint32_t size = heads[node + 1].begin - begin;
    const double share = held.empty() ? 1 : static_cast<double>(held[node]) / unit;
    return {{members.data() + begin, size}, {}, unit, share, size, -1, {}};
  }
};

// Immutable, so any number of threads may read it.
class LeafIndex {
 public:
  // Of the first `n_rows` training rows. `leaves` must be valid for `forest`. The index keeps no
  // reference to its arguments.
  LeafIndex(ProximityKind kind, const model::Forest& forest, const model::RowLeaves& leaves,
            const model::Sampling& sampling, const Targets& targets, std::size_t n_rows,
            const Execution& execution);

  [[nodiscard]] ProximityKind kind() const { return kind_; }
  [[nodiscard]] std::size_t n_trees() const { return trees_.size(); }
  [[nodiscard]] std::size_t n_rows() const { return class_starts_.back(); }
  [[nodiscard]] Stretch all() const { return {0, class_starts_.back()}; }
  [[nodiscard]] const TreeMembers& tree(std::size_t index) const { return trees_[index]; }
  [[nodiscard]] const std::vector<const Leaf*>& large_leaves() const { return large_leaves_; }

  // The classes of the first output. In regression all rows are of class 0.
  [[nodiscard]] std::size_t n_classes() const { return class_starts_.size() - 1; }
  [[nodiscard]] Stretch of_class(std::size_t number) const {
    return {class_starts_[number], class_starts_[number + 1]};
  }

  [[nodiscard]] RowId row_at(std::size_t position) const { return order_.rows[position]; }
  [[nodiscard]] RowId position_of(std::size_t row) const { return order_.number_of[row]; }
  // The same for all positions, and readable to the end of the last tile.
  [[nodiscard]] const RowId* rows() const { return order_.rows.data(); }
  // Leaves of the first tree have similar ranks if they cover nearby regions.
  [[nodiscard]] std::uint32_t rank_in_first_tree(NodeId leaf) const { return leaf_ranks_[leaf]; }

  // For the OOB kind only: by position, n_words() words with a bit for each tree that it is out of.
  [[nodiscard]] const std::uint64_t* out_of_bag_trees() const { return out_of_bag_trees_.data(); }
  [[nodiscard]] std::size_t n_words() const { return divide_up(n_trees(), kWordBits); }

 private:
  static constexpr std::size_t kWordBits = 64;

  void mark_out_of_bag_trees(const model::RowLeaves& leaves, const Execution& execution);

  ProximityKind kind_;
  std::vector<RowId> class_starts_;
  std::vector<std::uint32_t> leaf_ranks_;
  // Rows that are left out come last.
  model::RowOrder order_;
  std::vector<TreeMembers> trees_;
  std::vector<const Leaf*> large_leaves_;
  std::vector<std::uint64_t> out_of_bag_trees_;
};

}  // namespace gapforest::proximity
