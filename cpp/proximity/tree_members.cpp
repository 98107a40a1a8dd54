// A tree is indexed in three steps:
//
//   1. Choose the rows that the kind counts, and their weights. RF-GAP redraws the bag.
//   2. Sort them by leaf, with a counting sort.
//   3. Store each large leaf in count blocks, if its weights are whole multiples of one step and
//      its members lie close enough for that to be faster to add.
#include "proximity/tree_members.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/code_path.hpp"

namespace gapforest::proximity {
namespace {

const CodePath kCountBlocksPath("proximity.count_blocks");

// Rounds to the nearest whole number. std::lround would be a call into the library.
std::uint8_t count_of(float ratio) {
  return static_cast<std::uint8_t>((static_cast<int>(2 * ratio) + 1) / 2);
}

// A step such that every member's weight is a whole number of steps, up to 255; or 0 if none is
// found. Bag counts have a step of 1. Class weights scale the counts of a pure leaf alike, so the
// lightest weight is tried too.
float common_step(Span<const Member> members) {
  // Allows for two roundings to float.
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
  const float smallest = std::min_element(members.begin(), members.end(), lighter)->weight;
  return fits(smallest) ? smallest : 0;
}

// Appends the blocks that hold `members`, and returns their total count.
double append_blocks(Span<const Member> members, float step, std::vector<CountBlock>& blocks) {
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
      const std::uint32_t part = std::min(count, CountBlock::kMaxCount);
      blocks[i].counts |= part << (CountBlock::kCountBits * (position - first));
      count -= part;
    }
  }
  return static_cast<double>(total);
}

// The blocks that `members` need if no count overflows into a further one.
std::size_t count_blocks(Span<const Member> members) {
  std::size_t count = 1;
  for (std::size_t i = 1; i < members.size; ++i) {
    count += members[i].position / kBlockLength != members[i - 1].position / kBlockLength ? 1 : 0;
  }
  return count;
}

// Members hold their weights as floats. This is a factor that brings a leaf of that total weight
// into their range: a power of two, so that scaling rounds nothing.
double factor_into_float_range(double total) {
  constexpr double kSafe = 1e15;
  if (total > 1 / kSafe && total < kSafe) return 1;
  require(std::isfinite(total), "The sample weights are too large to add up.");
  return std::ldexp(1.0, -std::max(std::ilogb(total), std::numeric_limits<double>::min_exponent));
}

}  // namespace

TreeIndexer::TreeIndexer(ProximityKind kind, const model::RowOrder& order, std::size_t n_rows,
                         const model::Sampling& sampling, const Targets& targets)
    : kind_(kind),
      order_(&order),
      n_rows_(n_rows),
      sampling_(&sampling),
      targets_(&targets),
      sorted_(n_rows) {}

TreeMembers TreeIndexer::index(const model::Tree& tree,
                               const model::RowLeaves::Cell* cells_by_row) {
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

void TreeIndexer::redraw_bag(std::uint64_t seed) {
  sampling_->fill_bag(seed, *targets_, *order_, chosen_);
  const std::size_t n_in_bag =
      std::count_if(cells_.begin(), cells_.end(), model::RowLeaves::in_bag);
  require(
      (n_in_bag == chosen_.rows.size() || sampling_->draws_weightless_rows()) &&
          std::all_of(chosen_.rows.begin(), chosen_.rows.end(),
                      [&](RowId position) { return model::RowLeaves::in_bag(cells_[position]); }),
      "The leaf samples do not match the rows that the trees drew; the model is damaged.");
}

void TreeIndexer::choose_unweighted() {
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

// Fills `sorted_`, and sets the headers as if all leaves were small. Chosen rows beyond the indexed
// ones count toward their leaf's weight, but are not members.
void TreeIndexer::sort_by_leaf(std::size_t n_nodes, TreeMembers& part) {
  const std::vector<RowId>& positions = chosen_.rows;
  const std::size_t n_members =
      std::lower_bound(positions.begin(), positions.end(), static_cast<RowId>(n_rows_)) -
      positions.begin();
  chosen_rows_.resize(positions.size());
  for (std::size_t i = 0; i < positions.size(); ++i) {
    chosen_rows_[i] = {model::RowLeaves::leaf(cells_[positions[i]]), static_cast<std::int32_t>(i)};
  }
  tallies_.assign(n_nodes, {});
  read_ahead<ChosenRow>({chosen_rows_.data(), positions.size()}, [&](ChosenRow row) {
    Tally& tally = tallies_[row.key];
    tally.weight += chosen_.weights[row.index];
    tally.next += static_cast<std::size_t>(row.index) < n_members ? 1 : 0;
  });
  part.headers = lay_out_leaves();
  for (std::size_t i = 0; i < n_members; ++i) {
    chosen_.weights[i] *= tallies_[chosen_rows_[i].key].weight;
  }
  read_ahead<ChosenRow>({chosen_rows_.data(), n_members}, [&](ChosenRow row) {
    chosen_rows_[row.index].key = tallies_[row.key].next++;
  });
  read_ahead<ChosenRow>({chosen_rows_.data(), n_members}, [&](ChosenRow row) {
    const auto weight = static_cast<float>(chosen_.weights[row.index]);
    sorted_[row.key] = {
        positions[row.index],
        std::max(weight, std::numeric_limits<float>::min()),
    };
  });
  if (n_members == positions.size()) return;
  part.member_weights.resize(n_nodes);
  for (NodeId node = 0; node < n_nodes; ++node) {
    double total = 0;
    for (const Member member : sorted_members(part, node)) total += member.weight;
    part.member_weights[node] = static_cast<float>(total);
  }
}

Buffer<TreeMembers::Header> TreeIndexer::lay_out_leaves() {
  Buffer<TreeMembers::Header> headers(tallies_.size() + 1);
  std::uint32_t begin = 0;
  for (std::size_t node = 0; node < tallies_.size(); ++node) {
    const auto [weight, size] = tallies_[node];
    const double total = kind_ == ProximityKind::gap && size > 0 ? weight : 1;
    const double factor = factor_into_float_range(total);
    headers[node] = {begin, static_cast<float>(total * factor)};
    tallies_[node] = {factor, begin};
    begin += size;
  }
  headers[tallies_.size()] = {begin, 1};
  return headers;
}

Span<const Member> TreeIndexer::sorted_members(const TreeMembers& part, NodeId node) const {
  const std::uint32_t begin = part.headers[node].begin;
  return {sorted_.data() + begin, part.headers[node + 1].begin - begin};
}

// Fills `large_` and `blocks_`.
void TreeIndexer::plan_large_leaves(const TreeMembers& part) {
  large_.clear();
  blocks_.clear();
  for (NodeId node = 0; node < part.n_nodes(); ++node) {
    const Span<const Member> members = sorted_members(part, node);
    if (members.size < kLargeLeaf) continue;
    const double normalizer = part.headers[node].normalizer;
    const double share = part.member_weights.empty() ? 1 : part.member_weights[node] / normalizer;
    Leaf leaf{members, {}, normalizer, share, static_cast<std::uint32_t>(members.size), -1, {}};
    leaf.bounds = leaf.extent();
    // Adding two blocks takes as long as adding three members.
    const std::size_t max_blocks = members.size * 2 / 3;
    const float step = count_blocks(members) <= max_blocks ? common_step(members) : 0;
    const std::size_t n_before = blocks_.size();
    if (step > 0) {
      const double count = append_blocks(members, step, blocks_);
      if (blocks_.size() - n_before > max_blocks) {
        blocks_.resize(n_before);
      } else if (step != 1) {
        // The weights are now counted in steps.
        leaf.normalizer = count / share;
      }
    }
    large_.push_back({node, leaf, blocks_.size() - n_before});
  }
}

// Moves the members from `sorted_` to `part`, but for those that count blocks have replaced.
void TreeIndexer::pack(TreeMembers& part) {
  plan_large_leaves(part);
  const std::size_t n_sorted = part.headers[part.n_nodes()].begin;
  std::size_t n_members = n_sorted;
  for (const LargeLeaf& large : large_) n_members -= large.n_blocks > 0 ? large.leaf.n_members : 0;
  part.members = Buffer<Member>(n_members);
  part.blocks = Buffer<CountBlock>(blocks_.size());
  std::copy(blocks_.begin(), blocks_.end(), part.blocks.data());

  const CountBlock* blocks = part.blocks.data();
  NodeId next_node = 0;
  std::uint32_t next_member = 0;
  std::uint32_t n_skipped = 0;
  // Copies `sorted_` up to `end`, and corrects the headers up to `last_node` for the members
  // skipped.
  const auto copy_through = [&](NodeId last_node, std::uint32_t end) {
    std::copy_n(&sorted_[next_member], end - next_member, &part.members[next_member - n_skipped]);
    for (; next_node <= last_node; ++next_node) part.headers[next_node].begin -= n_skipped;
  };
  for (auto [node, leaf, n_blocks] : large_) {
    const std::uint32_t begin = part.headers[node].begin;
    copy_through(node, n_blocks > 0 ? begin : begin + leaf.n_members);
    next_member = begin + leaf.n_members;
    if (n_blocks > 0) {
      kCountBlocksPath.mark();
      leaf.members = {};
      leaf.blocks = {std::exchange(blocks, blocks + n_blocks), n_blocks};
      n_skipped += leaf.n_members;
    } else {
      leaf.members.data = &part.members[begin - n_skipped];
    }
    part.large_leaves.push_back(leaf);
    part.headers[node].normalizer = -static_cast<float>(part.large_leaves.size());
  }
  copy_through(static_cast<NodeId>(part.n_nodes()), static_cast<std::uint32_t>(n_sorted));
}

}  // namespace gapforest::proximity
