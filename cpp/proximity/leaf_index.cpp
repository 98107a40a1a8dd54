#include "proximity/leaf_index.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/radix_sort.hpp"

namespace gapforest::proximity {
namespace {

using Cell = model::RowLeaves::Cell;

// By node, how many leaves lie to its left.
std::vector<std::uint32_t> rank_leaves(const model::Tree& tree) {
  const std::vector<model::Node>& nodes = tree.nodes;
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

std::uint32_t class_of(const Targets& targets, std::size_t row) {
  return targets.outputs.is_classification ? targets.slot(row, 0) : 0;
}

std::vector<RowId> find_class_starts(const Targets& targets, std::size_t n_rows) {
  require(n_rows >= 1 && n_rows <= targets.n_rows, "The index must hold some of the rows.");
  const Outputs& outputs = targets.outputs;
  std::vector<RowId> starts((outputs.is_classification ? outputs.first_slot[1] : 1) + 1);
  for (std::size_t row = 0; row < n_rows; ++row) ++starts[class_of(targets, row) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

// By class, then by the leaf in the first tree, then by that in the second, and so on.
model::RowOrder order_rows(const model::Forest& forest, const model::RowLeaves& leaves,
                           const Targets& targets, std::size_t n_rows, const Execution& execution) {
  // Later trees only reorder rows that share all these leaves, which gains little.
  constexpr std::size_t kOrderingTrees = 6;
  require(targets.n_rows == leaves.n_rows, "The leaf samples belong to other training data.");
  std::vector<RowId> rows(leaves.n_rows);
  std::iota(rows.begin(), rows.end(), 0);
  const Buffer<Keyed<std::uint32_t>> items(2 * n_rows);
  const auto sort_by = [&](auto key_of) {
    for (std::size_t i = 0; i < n_rows; ++i) items[i] = {key_of(rows[i]), rows[i]};
    const auto* sorted = radix_sort(items.data(), items.data() + n_rows, n_rows);
    for (std::size_t i = 0; i < n_rows; ++i) rows[i] = sorted[i].index;
    if (execution.poll) execution.poll();
  };
  for (std::size_t tree = std::min(kOrderingTrees, forest.size()); tree-- > 0;) {
    const std::vector<std::uint32_t> ranks = rank_leaves(forest[tree]);
    sort_by([&](RowId row) { return ranks[model::RowLeaves::leaf(leaves.of_tree(tree)[row])]; });
  }
  sort_by([&](RowId row) { return class_of(targets, row); });
  return {std::move(rows), leaves.n_rows};
}

// The nearest whole number, without the call that std::lround is.
std::uint8_t count_of(float ratio) {
  return static_cast<std::uint8_t>((static_cast<int>(2 * ratio) + 1) / 2);
}

// The weight of which those of all members are multiples that fit a byte; or 0. Balanced classes
// have a factor on their counts, which is then the lightest weight.
float common_step(Span<const Member> members) {
  // Two roundings to float.
  constexpr float kRounding = 2 * std::numeric_limits<float>::epsilon();
  const auto fits = [&](float step) {
    return std::all_of(members.begin(), members.end(), [&](Member member) {
      const float count = member.weight / step;
      if (count > std::numeric_limits<std::uint8_t>::max()) return false;
      return std::abs(count - static_cast<float>(count_of(count))) <= kRounding * count;
    });
  };
  if (fits(1)) return 1;
  const auto lighter = [](Member first, Member second) { return first.weight < second.weight; };
  const float lightest = std::min_element(members.begin(), members.end(), lighter)->weight;
  return fits(lightest) ? lightest : 0;
}

// Appends the blocks that hold `members`, and returns their total count.
double append_blocks(Span<const Member> members, float step, std::vector<Block>& blocks) {
  std::size_t total = 0;
  std::size_t first_own = 0;
  RowId previous = -1;
  for (const auto [position, weight] : members) {
    const RowId first = position / kBlockLength * kBlockLength;
    if (first != std::exchange(previous, first)) first_own = blocks.size();
    std::uint32_t count = count_of(weight / step);
    total += count;
    for (std::size_t i = first_own; count > 0; ++i) {
      if (i == blocks.size()) blocks.push_back({0, first});
      const std::uint32_t part = std::min(count, Block::kMostCount);
      blocks[i].counts |= part << (Block::kCountBits * (position - first));
      count -= part;
    }
  }
  return static_cast<double>(total);
}

// Not counting those that heavy members add.
std::size_t count_blocks(Span<const Member> members) {
  std::size_t count = 1;
  for (std::size_t i = 1; i < members.size; ++i) {
    count += members[i].position / kBlockLength != members[i - 1].position / kBlockLength ? 1 : 0;
  }
  return count;
}

// Builds the trees' parts one after another, reusing its scratch space.
class MemberSorter {
 public:
  MemberSorter(ProximityKind kind, const model::RowOrder& order, std::size_t n_rows,
               const model::Sampling& sampling, const Targets& targets)
      : kind_(kind),
        order_(&order),
        n_rows_(n_rows),
        sampling_(&sampling),
        targets_(&targets),
        sorted_(n_rows) {}

  TreeMembers sort(const model::Tree& tree, const Cell* cells_by_row) {
    cells_.resize(order_->rows.size());
    for (std::size_t i = 0; i < cells_.size(); ++i) cells_[i] = cells_by_row[order_->rows[i]];
    if (kind_ == ProximityKind::gap) {
      redraw_bag(tree.seed);
    } else {
      choose_unweighted();
    }
    TreeMembers part;
    sort_by_leaf(tree.nodes.size(), part);
    pack(part);
    return part;
  }

 private:
  // The leaf of a chosen row, and later its place in `sorted_`; and its number among the chosen.
  using Arrival = Keyed<std::uint32_t>;

  // First a leaf's total weight and size; then the factor on its weights and its next free place.
  struct Tally {
    double weight = 0;
    std::uint32_t next = 0;
  };

  // A large leaf, and how many of `blocks_` hold it: none if it is stored by members.
  struct Plan {
    NodeId node;
    Leaf leaf;
    std::size_t n_blocks;
  };

  void redraw_bag(std::uint64_t seed) {
    sampling_->fill_bag(seed, *targets_, *order_, chosen_);
    const std::size_t n_in_bag =
        std::count_if(cells_.begin(), cells_.end(), model::RowLeaves::in_bag);
    require(
        (n_in_bag == chosen_.rows.size() || sampling_->draws_weightless_rows()) &&
            std::all_of(chosen_.rows.begin(), chosen_.rows.end(),
                        [&](RowId position) { return model::RowLeaves::in_bag(cells_[position]); }),
        "The leaf samples do not match the rows that the trees drew; the model is damaged.");
  }

  void choose_unweighted() {
    const bool takes_all = kind_ == ProximityKind::original;
    chosen_.rows.resize(n_rows_);
    std::size_t size = 0;
    for (std::size_t position = 0; position < n_rows_; ++position) {
      chosen_.rows[size] = static_cast<RowId>(position);
      size += static_cast<std::size_t>(takes_all || !model::RowLeaves::in_bag(cells_[position]));
    }
    chosen_.rows.resize(size);
    chosen_.weights.assign(size, 1);
  }

  // Fills `sorted_`, and the heads as if all leaves were small.
  void sort_by_leaf(std::size_t n_nodes, TreeMembers& part) {
    const std::vector<RowId>& positions = chosen_.rows;
    const std::size_t n_members =
        std::lower_bound(positions.begin(), positions.end(), static_cast<RowId>(n_rows_)) -
        positions.begin();
    arrivals_.resize(positions.size());
    for (std::size_t i = 0; i < positions.size(); ++i) {
      arrivals_[i] = {model::RowLeaves::leaf(cells_[positions[i]]), static_cast<std::int32_t>(i)};
    }
    tallies_.assign(n_nodes, {});
    read_ahead<Arrival>({arrivals_.data(), positions.size()}, [&](Arrival arrival) {
      Tally& tally = tallies_[arrival.key];
      tally.weight += chosen_.weights[arrival.index];
      tally.next += static_cast<std::size_t>(arrival.index) < n_members ? 1 : 0;
    });
    part.heads = lay_out_leaves();
    for (std::size_t i = 0; i < n_members; ++i)
      chosen_.weights[i] *= tallies_[arrivals_[i].key].weight;
    read_ahead<Arrival>({arrivals_.data(), n_members}, [&](Arrival arrival) {
      arrivals_[arrival.index].key = tallies_[arrival.key].next++;
    });
    read_ahead<Arrival>({arrivals_.data(), n_members}, [&](Arrival arrival) {
      const auto weight = static_cast<float>(chosen_.weights[arrival.index]);
      sorted_[arrival.key] = {
          positions[arrival.index],
          std::max(weight, std::numeric_limits<float>::min()),
      };
    });
    if (n_members == positions.size()) return;
    part.held.resize(n_nodes);
    for (NodeId node = 0; node < n_nodes; ++node) {
      double held = 0;
      for (const Member member : sorted_members(part, node)) held += member.weight;
      part.held[node] = static_cast<float>(held);
    }
  }

  Buffer<TreeMembers::Head> lay_out_leaves() {
    Buffer<TreeMembers::Head> heads(tallies_.size() + 1);
    std::uint32_t begin = 0;
    for (std::size_t node = 0; node < tallies_.size(); ++node) {
      const auto [weight, size] = tallies_[node];
      const double total = kind_ == ProximityKind::gap && size > 0 ? weight : 1;
      const double factor = factor_into_float_range(total);
      heads[node] = {begin, static_cast<float>(total * factor)};
      tallies_[node] = {factor, begin};
      begin += size;
    }
    heads[tallies_.size()] = {begin, 1};
    return heads;
  }

  [[nodiscard]] Span<const Member> sorted_members(const TreeMembers& part, NodeId node) const {
    const std::uint32_t begin = part.heads[node].begin;
    return {sorted_.data() + begin, part.heads[node + 1].begin - begin};
  }

  // A large leaf is stored in blocks if that makes it faster to add.
  void plan_large_leaves(const TreeMembers& part) {
    plans_.clear();
    blocks_.clear();
    for (NodeId node = 0; node < part.n_nodes(); ++node) {
      const Span<const Member> members = sorted_members(part, node);
      if (members.size < kLargeLeaf) continue;
      const double unit = part.heads[node].unit;
      const double share = part.held.empty() ? 1 : part.held[node] / unit;
      Leaf leaf{members, {}, unit, share, static_cast<std::uint32_t>(members.size), -1, {}};
      leaf.bounds = leaf.extent();
      // Two blocks take as long as three members.
      const std::size_t most_blocks = members.size * 2 / 3;
      const float step = count_blocks(members) <= most_blocks ? common_step(members) : 0;
      const std::size_t n_before = blocks_.size();
      if (step > 0) {
        const double count = append_blocks(members, step, blocks_);
        if (blocks_.size() - n_before > most_blocks) {
          blocks_.resize(n_before);
        } else if (step != 1) {
          leaf.unit = count / share;
        }
      }
      plans_.push_back({node, leaf, blocks_.size() - n_before});
    }
  }

  // Moves the members from `sorted_` to `part`.
  void pack(TreeMembers& part) {
    plan_large_leaves(part);
    const std::size_t n_sorted = part.heads[part.n_nodes()].begin;
    std::size_t n_members = n_sorted;
    for (const Plan& plan : plans_) n_members -= plan.n_blocks > 0 ? plan.leaf.n_members : 0;
    part.members = Buffer<Member>(n_members);
    part.blocks = Buffer<Block>(blocks_.size());
    std::copy(blocks_.begin(), blocks_.end(), part.blocks.data());

    const Block* blocks = part.blocks.data();
    NodeId next_node = 0;
    std::uint32_t next_member = 0;
    std::uint32_t n_skipped = 0;
    const auto copy_through = [&](NodeId last_node, std::uint32_t end) {
      std::copy_n(&sorted_[next_member], end - next_member, &part.members[next_member - n_skipped]);
      for (; next_node <= last_node; ++next_node) part.heads[next_node].begin -= n_skipped;
    };
    for (auto [node, leaf, n_blocks] : plans_) {
      const std::uint32_t begin = part.heads[node].begin;
      copy_through(node, n_blocks > 0 ? begin : begin + leaf.n_members);
      next_member = begin + leaf.n_members;
      if (n_blocks > 0) {
        leaf.members = {};
        leaf.blocks = {std::exchange(blocks, blocks + n_blocks), n_blocks};
        n_skipped += leaf.n_members;
      } else {
        leaf.members.data = &part.members[begin - n_skipped];
      }
      part.large_leaves.push_back(leaf);
      part.heads[node].unit = -static_cast<float>(part.large_leaves.size());
    }
    copy_through(static_cast<NodeId>(part.n_nodes()), static_cast<std::uint32_t>(n_sorted));
  }

  // A power of two, so that scaling rounds nothing.
  static double factor_into_float_range(double total) {
    constexpr double kSafe = 1e15;
    if (total > 1 / kSafe && total < kSafe) return 1;
    require(std::isfinite(total), "The sample weights are too large to add up.");
    return std::ldexp(1.0, -std::max(std::ilogb(total), std::numeric_limits<double>::min_exponent));
  }

  ProximityKind kind_;
  const model::RowOrder* order_;
  std::size_t n_rows_;
  const model::Sampling* sampling_;
  const Targets* targets_;
  std::vector<Cell> cells_;
  model::Bag chosen_;
  std::vector<Arrival> arrivals_;
  std::vector<Tally> tallies_;
  Buffer<Member> sorted_;
  std::vector<Plan> plans_;
  std::vector<Block> blocks_;
};

// The items of `sorted` whose position is at least `begin` and below `end`.
template <class Item>
Span<const Item> between(Span<const Item> sorted, RowId Item::* position, RowId begin, RowId end) {
  const auto is_before = [&](const Item& item, RowId limit) { return item.*position < limit; };
  const Item* first = std::lower_bound(sorted.begin(), sorted.end(), begin, is_before);
  const Item* last = std::lower_bound(first, sorted.end(), end, is_before);
  return {first, static_cast<std::size_t>(last - first)};
}

}  // namespace

Leaf Leaf::around(Stretch stretch) const {
  Leaf part = *this;
  if (n_items() == 0 || stretch.covers(extent())) return part;
  part.members = between(members, &Member::position, stretch.begin, stretch.end);
  part.blocks = between(blocks, &Block::first, stretch.begin - kBlockLength + 1, stretch.end);
  return part;
}

LeafIndex::LeafIndex(ProximityKind kind, const model::Forest& forest,
                     const model::RowLeaves& leaves, const model::Sampling& sampling,
                     const Targets& targets, std::size_t n_rows, const Execution& execution)
    : kind_(kind),
      class_starts_(find_class_starts(targets, n_rows)),
      order_(order_rows(forest, leaves, targets, n_rows, execution)),
      trees_(forest.size()) {
  require(forest.size() > 0, "Proximities need at least one tree.");
  require(sampling.n_rows() == leaves.n_rows, "The leaf samples belong to other training data.");
  leaf_ranks_ = rank_leaves(forest[0]);
  parallel_for(execution, forest.size(), [&](Tasks& tasks) {
    MemberSorter sorter(kind, order_, n_rows, sampling, targets);
    while (const auto tree = tasks.next()) {
      trees_[*tree] = sorter.sort(forest[*tree], leaves.of_tree(*tree));
    }
  });
  for (TreeMembers& tree : trees_) {
    for (Leaf& leaf : tree.large_leaves) {
      leaf.large = static_cast<std::int32_t>(large_leaves_.size());
      large_leaves_.push_back(&leaf);
    }
  }
  order_.rows.resize(all().in_whole_tiles().length());
  if (kind == ProximityKind::oob) mark_out_of_bag_trees(leaves, execution.quiet());
}

void LeafIndex::mark_out_of_bag_trees(const model::RowLeaves& leaves, const Execution& execution) {
  // The words of this many rows stay in the cache while the trees pass.
  constexpr std::size_t kBlockRows = 512;
  out_of_bag_trees_.resize(n_rows() * n_words());
  parallel_blocks(execution, {n_rows(), kBlockRows}, [&](std::size_t begin, std::size_t end) {
    for (std::size_t tree = 0; tree < n_trees(); ++tree) {
      for (std::size_t row = begin; row < end; ++row) {
        const std::uint64_t bit = model::RowLeaves::in_bag(leaves.of_tree(tree)[row]) ? 0 : 1;
        out_of_bag_trees_[(position_of(row) * n_words()) + (tree / kWordBits)] |=
            bit << (tree % kWordBits);
      }
    }
  });
}

}  // namespace gapforest::proximity
