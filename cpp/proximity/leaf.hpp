// One leaf of the index, as its readers see it. leaf_index.hpp defines the terms.
#pragma once

#include <algorithm>
#include <cstdint>

#include "proximity/kernels.hpp"
#include "proximity/read_ahead.hpp"

namespace gapforest::proximity {

// The fewest members of a large leaf.
constexpr std::size_t kLargeLeaf = 64;

// The positions begin .. end - 1.
struct PositionRange {
  RowId begin = 0;
  RowId end = 0;

  [[nodiscard]] std::size_t length() const { return end - begin; }
  [[nodiscard]] bool holds(RowId position) const { return begin <= position && position < end; }
  [[nodiscard]] bool covers(PositionRange other) const {
    return begin <= other.begin && other.end <= end;
  }
  [[nodiscard]] PositionRange joined_with(PositionRange other) const {
    if (length() == 0) return other;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  [[nodiscard]] PositionRange in_whole_tiles() const {
    return {begin / kTileLength * kTileLength, (end + kTileLength - 1) / kTileLength * kTileLength};
  }
};

// A view of a leaf's members, by rising position. They are stored either one by one or in count
// blocks, so one of the two spans is empty.
struct Leaf {
  Span<const Member> members;
  Span<const CountBlock> blocks;
  // What the members' weights are divided by: the leaf's total weight for RF-GAP, and otherwise 1.
  double normalizer = 1;
  // What the leaf adds to a query's divisor. It is 1 unless some training rows are not indexed; it
  // is then the members' weight over the normalizer.
  double share = 1;
  std::uint32_t n_members = 0;
  // Its index in LeafIndex::large_leaves(), which are in tree order; -1 for a small leaf.
  std::int32_t large_id = -1;
  // For a large leaf, extent() as stored, which saves reading its items.
  PositionRange bounds;

  [[nodiscard]] std::size_t n_items() const { return members.size + blocks.size; }

  [[nodiscard]] const void* items() const {
    return blocks.size > 0 ? static_cast<const void*>(blocks.data) : members.data;
  }

  // A range that holds all the members, of which there must be one.
  [[nodiscard]] PositionRange extent() const {
    if (blocks.size == 0) return {members[0].position, members[members.size - 1].position + 1};
    return {blocks[0].first, blocks[blocks.size - 1].first + kBlockLength};
  }

  // The leaf with only the items that overlap `range`. Its first and last count blocks may reach
  // beyond it.
  [[nodiscard]] Leaf clipped_to(PositionRange range) const {
    Leaf part = *this;
    if (n_items() == 0 || range.covers(extent())) return part;
    part.members = between(members, &Member::position, range.begin, range.end);
    part.blocks = between(blocks, &CountBlock::first, range.begin - kBlockLength + 1, range.end);
    return part;
  }

  // Calls use(position, weight) for each member. A member whose count takes several blocks comes
  // once for each, with that part of its weight.
  template <class Use>
  void for_each_member(Use use) const {
    read_ahead(members, [&](Member member) { use(member.position, member.weight); });
    for (const CountBlock& block : blocks) {
      for (std::uint32_t flags = nonzero_counts(block); flags != 0; flags &= flags - 1) {
        const std::uint32_t shift = __builtin_ctz(flags);
        use(block.first + static_cast<RowId>(shift / CountBlock::kCountBits),
            static_cast<float>((block.counts >> shift) & CountBlock::kMaxCount));
      }
    }
  }

  // The same, for the members within `range`.
  template <class Use>
  void for_each_member(PositionRange range, Use use) const {
    clipped_to(range).for_each_member([&](RowId position, float weight) {
      if (range.holds(position)) use(position, weight);
    });
  }

 private:
  // The items of `sorted` whose position is at least `begin` and below `end`.
  template <class Item>
  static Span<const Item> between(Span<const Item> sorted, RowId Item::* position, RowId begin,
                                  RowId end) {
    const auto is_before = [&](const Item& item, RowId limit) { return item.*position < limit; };
    const Item* first = std::lower_bound(sorted.begin(), sorted.end(), begin, is_before);
    const Item* last = std::lower_bound(first, sorted.end(), end, is_before);
    return {first, static_cast<std::size_t>(last - first)};
  }

  // The lowest bit of each count that is not zero.
  static std::uint32_t nonzero_counts(CountBlock block) {
    const std::uint32_t pairs = block.counts | (block.counts >> 2U);
    return (pairs | (pairs >> 1U)) & 0x1111'1111U;
  }
};

}  // namespace gapforest::proximity
