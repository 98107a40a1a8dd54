// The leaf index: an inverted index from each leaf of the forest to the training rows in it. Every
// proximity is computed from it. For a query q and a training row j,
//
//   P(q, j) = (sum over q's trees t of  weight_t(j) / normalizer(leaf_t(q))) / divisor,
//
// where weight_t(j) is 0 unless j is a member of q's leaf in tree t, and
//
//   kind      q's trees     members          weight      normalizer     divisor
//   gap       q out of bag  rows in the bag  in the bag  leaf's weight  count of q's trees
//   original  all           all rows         1           1              count of trees
//   oob       q out of bag  rows out of bag  1           1              count with q and j both out
//
// Terms of this folder:
//
//   row         a training row, as the user numbers it
//   position    the same row in the index's own numbering: by class, then by the leaves that it
//               reaches, so that the members of a leaf lie close together
//   query       a row, new or from training, whose proximities are wanted
//   large leaf  one with so many members that work on them is worth sharing between queries
//   tile        kTileLength consecutive positions, from a multiple of that
#pragma once

#include <cstdint>
#include <vector>

#include "base/parallel.hpp"
#include "model/forest.hpp"
#include "model/sampling.hpp"
#include "proximity/tree_members.hpp"

namespace gapforest::proximity {

// Immutable, so any number of threads may read it.
class LeafIndex {
 public:
  // Indexes the first `n_rows` training rows; the others, such as the synthetic rows of an
  // unsupervised forest, are in no leaf. `leaves` must be valid for `forest`. Keeps no reference to
  // its arguments.
  LeafIndex(ProximityKind kind, const model::Forest& forest, const model::RowLeaves& leaves,
            const model::Sampling& sampling, const Targets& targets, std::size_t n_rows,
            const Execution& execution);

  [[nodiscard]] ProximityKind kind() const { return kind_; }
  [[nodiscard]] std::size_t n_trees() const { return trees_.size(); }
  [[nodiscard]] std::size_t n_rows() const { return class_starts_.back(); }
  [[nodiscard]] PositionRange all() const { return {0, class_starts_.back()}; }
  [[nodiscard]] const TreeMembers& tree(std::size_t index) const { return trees_[index]; }
  [[nodiscard]] const std::vector<const Leaf*>& large_leaves() const { return large_leaves_; }

  // The classes of the first output, each a range of positions. Without classes, there is one.
  [[nodiscard]] std::size_t n_classes() const { return class_starts_.size() - 1; }
  [[nodiscard]] PositionRange of_class(std::size_t number) const {
    return {class_starts_[number], class_starts_[number + 1]};
  }

  [[nodiscard]] RowId row_at(std::size_t position) const { return order_.rows[position]; }
  [[nodiscard]] RowId position_of(std::size_t row) const { return order_.number_of[row]; }
  // row_at for all positions, padded to the end of the last tile.
  [[nodiscard]] const RowId* rows() const { return order_.rows.data(); }
  // The number of leaves to the left of `leaf`. Leaves of similar rank cover nearby regions.
  [[nodiscard]] std::uint32_t rank_in_first_tree(NodeId leaf) const { return leaf_ranks_[leaf]; }

  // For the OOB kind only: by position, a bit set of n_words() words, of the trees for which that
  // row is out of bag.
  [[nodiscard]] const std::uint64_t* out_of_bag_trees() const { return out_of_bag_trees_.data(); }
  [[nodiscard]] std::size_t n_words() const { return divide_up(n_trees(), kWordBits); }

 private:
  static constexpr std::size_t kWordBits = 64;

  void mark_out_of_bag_trees(const model::RowLeaves& leaves, const Execution& execution);

  ProximityKind kind_;
  std::vector<RowId> class_starts_;
  std::vector<std::uint32_t> leaf_ranks_;
  // Rows that are not indexed come last.
  model::RowOrder order_;
  std::vector<TreeMembers> trees_;
  std::vector<const Leaf*> large_leaves_;
  std::vector<std::uint64_t> out_of_bag_trees_;
};

}  // namespace gapforest::proximity
