#include "analysis/leaf_index.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/radix_sort.hpp"

namespace gapforest {
namespace {

using Cell = RowLeaves::Cell;

// By node, how many leaves lie to its left.
std::vector<std::uint32_t> rank_leaves(const Forest& forest) {
  require(forest.size() > 0, "Proximities need at least one tree.");
  const std::vector<Node>& nodes = forest[0].nodes;
  std::vector<std::uint32_t> n_leaves(nodes.size(), 1);
  for (std::size_t node = nodes.size(); node-- > 0;) {
    const NodeId left = nodes[node].left;
    if (!nodes[node].is_leaf()) n_leaves[node] = n_leaves[left] + n_leaves[left + 1];
  }
  std::vector<std::uint32_t> ranks(nodes.size());
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    if (nodes[node].is_leaf()) continue;
    const NodeId left = nodes[node].left;
    ranks[left] = ranks[node];
    ranks[left + 1] = ranks[node] + n_leaves[left];
  }
  return ranks;
}

// Rows that share a leaf mostly share a class, and lie close in any other tree. In this order a
// proximity row touches a small part of its scratch space, which then stays in the cache.
RowOrder order_rows(const RowLeaves& leaves, const std::vector<std::uint32_t>& leaf_ranks,
                    const Targets& targets) {
  const std::size_t n_rows = leaves.n_rows;
  require(targets.n_rows == n_rows, "The leaf samples belong to other training data.");
  const Buffer<Keyed<std::uint64_t>> items(2 * n_rows);
  for (std::size_t row = 0; row < n_rows; ++row) {
    const std::uint64_t label = targets.outputs.is_classification ? targets.slot(row, 0) : 0;
    const std::uint32_t rank = leaf_ranks[RowLeaves::leaf(leaves.of_tree(0)[row])];
    items[row] = {(label * leaf_ranks.size()) + rank, static_cast<RowId>(row)};
  }
  const auto* sorted = radix_sort(items.data(), items.data() + n_rows, n_rows);
  std::vector<RowId> rows(n_rows);
  for (std::size_t position = 0; position < n_rows; ++position) {
    rows[position] = sorted[position].index;
  }
  return {std::move(rows), n_rows};
}

// Builds the trees' parts one after another, reusing its scratch space.
class MemberSorter {
 public:
  MemberSorter(ProximityKind kind, const RowOrder& order, const Sampling& sampling,
               const Targets& targets)
      : kind_(kind), order_(&order), sampling_(&sampling), targets_(&targets) {}

  TreeMembers sort(const Tree& tree, const Cell* cells_by_row) {
    cells_.resize(order_->rows.size());
    for (std::size_t i = 0; i < cells_.size(); ++i) cells_[i] = cells_by_row[order_->rows[i]];
    if (kind_ == ProximityKind::gap) {
      redraw_bag(tree.seed);
    } else {
      choose_unweighted();
    }

    tallies_.assign(tree.nodes.size(), {});
    for (std::size_t i = 0; i < chosen_.rows.size(); ++i) {
      Tally& tally = tally_of(i);
      tally.weight += chosen_.weights[i];
      ++tally.next;
    }
    TreeMembers sorted{lay_out_leaves(), Buffer<Member>(chosen_.rows.size())};
    for (std::size_t i = 0; i < chosen_.rows.size(); ++i) {
      Tally& tally = tally_of(i);
      const auto weight = static_cast<float>(chosen_.weights[i] * tally.weight);
      sorted.members[tally.next++] = {
          chosen_.rows[i],
          std::max(weight, std::numeric_limits<float>::min()),
      };
    }
    return sorted;
  }

 private:
  // First a leaf's total weight and size; then the factor on its weights and its next free place.
  struct Tally {
    double weight = 0;
    std::uint32_t next = 0;
  };

  Tally& tally_of(std::size_t chosen) {
    return tallies_[RowLeaves::leaf(cells_[chosen_.rows[chosen]])];
  }

  void redraw_bag(std::uint64_t seed) {
    sampling_->fill_bag(seed, *targets_, *order_, chosen_);
    const std::size_t n_in_bag = std::count_if(cells_.begin(), cells_.end(), RowLeaves::in_bag);
    require(n_in_bag == chosen_.rows.size() &&
                std::all_of(chosen_.rows.begin(), chosen_.rows.end(),
                            [&](RowId position) { return RowLeaves::in_bag(cells_[position]); }),
            "The leaf samples do not match the rows that the trees drew; the model is damaged.");
  }

  void choose_unweighted() {
    const bool takes_all = kind_ == ProximityKind::original;
    chosen_.rows.resize(cells_.size());
    std::size_t size = 0;
    for (std::size_t position = 0; position < cells_.size(); ++position) {
      chosen_.rows[size] = static_cast<RowId>(position);
      size += static_cast<std::size_t>(takes_all || !RowLeaves::in_bag(cells_[position]));
    }
    chosen_.rows.resize(size);
    chosen_.weights.assign(size, 1);
  }

  Buffer<TreeMembers::Leaf> lay_out_leaves() {
    Buffer<TreeMembers::Leaf> leaves(tallies_.size() + 1);
    std::uint32_t begin = 0;
    for (std::size_t node = 0; node < tallies_.size(); ++node) {
      const auto [weight, size] = tallies_[node];
      const bool is_shared_out = kind_ == ProximityKind::gap && size > 0;
      const double factor = is_shared_out ? factor_into_float_range(weight) : 1;
      leaves[node] = {begin, is_shared_out ? static_cast<float>(weight * factor) : 1};
      tallies_[node] = {factor, begin};
      begin += size;
    }
    leaves[tallies_.size()] = {begin, 1};
    return leaves;
  }

  // A power of two, so that scaling rounds nothing.
  static double factor_into_float_range(double total) {
    constexpr double kSafe = 1e15;
    if (total > 1 / kSafe && total < kSafe) return 1;
    require(std::isfinite(total), "The sample weights are too large to add up.");
    return std::ldexp(1.0, -std::max(std::ilogb(total), std::numeric_limits<double>::min_exponent));
  }

  ProximityKind kind_;
  const RowOrder* order_;
  const Sampling* sampling_;
  const Targets* targets_;
  std::vector<Cell> cells_;
  Bag chosen_;
  std::vector<Tally> tallies_;
};

}  // namespace

LeafIndex::LeafIndex(ProximityKind kind, const Forest& forest, const RowLeaves& leaves,
                     const Sampling& sampling, const Targets& targets, const Execution& execution)
    : kind_(kind),
      leaf_ranks_(rank_leaves(forest)),
      order_(order_rows(leaves, leaf_ranks_, targets)),
      trees_(forest.size()) {
  require(sampling.n_rows() == leaves.n_rows, "The leaf samples belong to other training data.");
  parallel_for(execution, forest.size(), [&](Tasks& tasks) {
    MemberSorter sorter(kind, order_, sampling, targets);
    while (const auto tree = tasks.next()) {
      trees_[*tree] = sorter.sort(forest[*tree], leaves.of_tree(*tree));
    }
  });
  if (kind == ProximityKind::oob) mark_out_of_bag_trees(leaves, execution.quiet());
}

void LeafIndex::mark_out_of_bag_trees(const RowLeaves& leaves, const Execution& execution) {
  // The words of this many rows stay in the cache while the trees pass.
  constexpr std::size_t kBlockRows = 512;
  out_of_bag_trees_.resize(n_rows() * n_words());
  parallel_blocks(execution, {n_rows(), kBlockRows}, [&](std::size_t begin, std::size_t end) {
    for (std::size_t tree = 0; tree < n_trees(); ++tree) {
      for (std::size_t row = begin; row < end; ++row) {
        const std::uint64_t bit = RowLeaves::in_bag(leaves.of_tree(tree)[row]) ? 0 : 1;
        out_of_bag_trees_[(position_of(row) * n_words()) + (tree / kWordBits)] |=
            bit << (tree % kWordBits);
      }
    }
  });
}

}  // namespace gapforest
