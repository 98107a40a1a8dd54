// The leaf samples turned inside out: for each leaf, the training rows that count as its members.
//
//   row       a training row, as the user numbers it
//   position  the same row in the index's own numbering, where rows that share leaves lie together
#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"
#include "model/sampling.hpp"

namespace gapforest {

// A leaf's members are its in-bag rows, all its rows, or its out-of-bag rows.
enum class ProximityKind : std::uint8_t { gap, original, oob };

struct Member {
  RowId position;
  // Positive. Only its ratio to the leaf's `unit` has a meaning.
  float weight;
};

// One tree's part of the index.
struct TreeMembers {
  struct Leaf {
    std::uint32_t begin;
    // The members' total weight for RF-GAP, and otherwise 1.
    float unit;
  };

  // By node, and one more to end the last. Splits have no members.
  Buffer<Leaf> leaves;
  // By rising position within each leaf.
  Buffer<Member> members;

  [[nodiscard]] std::size_t n_nodes() const { return leaves.size() - 1; }
  [[nodiscard]] Span<const Member> of(NodeId node) const {
    return {members.data() + leaves[node].begin, leaves[node + 1].begin - leaves[node].begin};
  }
};

// Immutable, so any number of threads may read it.
class LeafIndex {
 public:
  // `leaves` must be valid for `forest`. The index keeps no reference to its arguments.
  LeafIndex(ProximityKind kind, const Forest& forest, const RowLeaves& leaves,
            const Sampling& sampling, const Targets& targets, const Execution& execution);

  [[nodiscard]] ProximityKind kind() const { return kind_; }
  [[nodiscard]] std::size_t n_trees() const { return trees_.size(); }
  [[nodiscard]] std::size_t n_rows() const { return order_.rows.size(); }
  [[nodiscard]] const TreeMembers& tree(std::size_t index) const { return trees_[index]; }

  [[nodiscard]] RowId row_at(std::size_t position) const { return order_.rows[position]; }
  [[nodiscard]] RowId position_of(std::size_t row) const { return order_.number_of[row]; }
  // Leaves of the first tree have similar ranks if they cover nearby regions.
  [[nodiscard]] std::uint32_t rank_in_first_tree(NodeId leaf) const { return leaf_ranks_[leaf]; }

  // For the OOB kind only: a bit a tree, set where the row is out of bag.
  [[nodiscard]] Span<const std::uint64_t> out_of_bag_trees(std::size_t position) const {
    return {out_of_bag_trees_.data() + (position * n_words()), n_words()};
  }

 private:
  static constexpr std::size_t kWordBits = 64;

  [[nodiscard]] std::size_t n_words() const { return divide_up(n_trees(), kWordBits); }
  void mark_out_of_bag_trees(const RowLeaves& leaves, const Execution& execution);

  ProximityKind kind_;
  std::vector<std::uint32_t> leaf_ranks_;
  RowOrder order_;
  std::vector<TreeMembers> trees_;
  std::vector<std::uint64_t> out_of_bag_trees_;
};

}  // namespace gapforest
