// One tree's part of the leaf index. leaf_index.hpp defines the terms.
#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.hpp"
#include "base/radix_sort.hpp"
#include "model/forest.hpp"
#include "model/sampling.hpp"
#include "proximity/leaf.hpp"

namespace gapforest::proximity {

// A leaf's members are its in-bag rows, all its rows, or its out-of-bag rows.
enum class ProximityKind : std::uint8_t { gap, original, oob };

// The members of each node, as in a CSR matrix.
struct TreeMembers {
  // Most leaves are small, so a node has only these eight bytes. A large leaf has a whole Leaf in
  // `large_leaves`, and its normalizer here is -1 - its index there, which a float holds exactly.
  struct Header {
    std::uint32_t begin;
    float normalizer;

    [[nodiscard]] bool is_large() const { return normalizer < 0; }
  };
  static_assert(kMaxRows / kLargeLeaf < (1U << 24U));

  // By node, and one more to end the last. Splits have no members.
  Buffer<Header> headers;
  // By node, the weight of its members. Empty unless the index leaves out rows of this tree.
  std::vector<float> member_weights;
  Buffer<Member> members;
  Buffer<CountBlock> blocks;
  std::vector<Leaf> large_leaves;

  [[nodiscard]] std::size_t n_nodes() const { return headers.size() - 1; }

  [[nodiscard]] Leaf leaf(NodeId node) const {
    const auto [begin, normalizer] = headers[node];
    if (normalizer < 0) return large_leaves[static_cast<std::size_t>(-1 - normalizer)];
    const std::uint32_t size = headers[node + 1].begin - begin;
    const double share =
        member_weights.empty() ? 1 : static_cast<double>(member_weights[node]) / normalizer;
    return {{members.data() + begin, size}, {}, normalizer, share, size, -1, {}};
  }
};

// One thread's builder of TreeMembers, which reuses its scratch space from tree to tree.
class TreeIndexer {
 public:
  // Only the first `n_rows` positions of `order` can be members.
  TreeIndexer(ProximityKind kind, const model::RowOrder& order, std::size_t n_rows,
              const model::Sampling& sampling, const Targets& targets);

  TreeMembers index(const model::Tree& tree, const model::RowLeaves::Cell* cells_by_row);

 private:
  // `index` numbers a row of `chosen_`. `key` is its leaf, and later its place in `sorted_`.
  using ChosenRow = Keyed<std::uint32_t>;

  // A leaf's total weight and number of members. lay_out_leaves replaces them with the factor on
  // its weights and its next free place in `sorted_`.
  struct Tally {
    double weight = 0;
    std::uint32_t next = 0;
  };

  // A large leaf, and how many of `blocks_` hold it: none if it is stored member by member.
  struct LargeLeaf {
    NodeId node;
    Leaf leaf;
    std::size_t n_blocks;
  };

  void redraw_bag(std::uint64_t seed);
  void choose_unweighted();
  void sort_by_leaf(std::size_t n_nodes, TreeMembers& part);
  Buffer<TreeMembers::Header> lay_out_leaves();
  [[nodiscard]] Span<const Member> sorted_members(const TreeMembers& part, NodeId node) const;
  void plan_large_leaves(const TreeMembers& part);
  void pack(TreeMembers& part);

  ProximityKind kind_;
  const model::RowOrder* order_;
  std::size_t n_rows_;
  const model::Sampling* sampling_;
  const Targets* targets_;
  // By position.
  std::vector<model::RowLeaves::Cell> cells_;
  // The positions that the kind counts in this tree, rising, and their weights.
  model::Bag chosen_;
  std::vector<ChosenRow> chosen_rows_;
  // By node.
  std::vector<Tally> tallies_;
  // The members, by leaf and then by position.
  Buffer<Member> sorted_;
  std::vector<LargeLeaf> large_;
  std::vector<CountBlock> blocks_;
};

}  // namespace gapforest::proximity
