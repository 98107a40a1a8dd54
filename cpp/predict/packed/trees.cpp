#include "predict/packed/trees.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <limits>

#include "base/barrier.hpp"
#include "base/prefetch.hpp"
#include "simd/dispatch.hpp"

namespace gapforest::predict {
namespace {

Span<const model::Level> level_set(const model::Tree& tree, const model::Node& node) {
  const std::uint64_t first = tree.level_offsets[node.index()];
  return {tree.levels.data() + first, tree.level_offsets[node.index() + 1] - first};
}

// A lookup table has an entry for each level up to the highest in the set, and one for all others.
std::size_t table_length(Span<const model::Level> set) {
  return set.size == 0 ? 1 : std::size_t{set[set.size - 1]} + 2;
}

// An order has two such tables: in the first, levels without a rank go left, and in the second
// right.
void append_tables(Span<const model::Rank> order, std::vector<model::Rank>& ranks) {
  for (const model::Rank unranked : {model::Rank{0}, std::numeric_limits<model::Rank>::max()}) {
    std::replace_copy(order.begin(), order.end(), std::back_inserter(ranks), model::kUnranked,
                      unranked);
    ranks.push_back(unranked);
  }
}

}  // namespace

std::size_t packed_level_bytes(const model::Tree& tree) {
  if (tree.has_only_thresholds()) return 0;
  std::size_t length = 2 * (tree.ranks.size() + tree.order_offsets.size() - 1);
  for (const model::Node& node : tree.nodes) {
    if (node.kind() == model::NodeKind::subset) length += table_length(level_set(tree, node));
  }
  return length * sizeof(model::Rank);
}

template <class Key>
void PackedTrees<Key>::pack(const model::Forest& forest, std::size_t begin, std::size_t end,
                            KeyTable<Key>& table, double walked_share) {
  kernels_ = &simd::chosen_kernels<PackedKernels>().of<Key>();
  std::size_t n_nodes = 0;
  for (std::size_t t = begin; t < end; ++t) n_nodes += forest[t].nodes.size();
  nodes_.at_least(n_nodes);
  pure_slots_.at_least(n_nodes);
  tops_.resize(end - begin);
  lookups_.clear();
  // Threshold splits and leaves have the Lookup {0, 0, 0}, and so add nothing.
  ranks_.assign(1, 0);

  has_pure_slots_ = forest.outputs.n_slots() <= kNotPure;
  PackedId root = 0;
  for (std::size_t t = begin; t < end; ++t) {
    const model::Tree& tree = forest[t];
    kernels_->pack(tree.nodes.data(), tree.nodes.size(), root, table.missing_right_offset(),
                   &nodes_[root], &pure_slots_[root]);
    if (!tree.has_only_thresholds()) {
      lookups_.resize(n_nodes);
      pack_level_splits(tree, root, table);
    }
    Top& top = tops_[t - begin];
    top.root = root;
    choose_top(tree, walked_share, top);
    root += tree.nodes.size();
  }
}

template <class Key>
void PackedTrees<Key>::pack_level_splits(const model::Tree& tree, PackedId root,
                                         KeyTable<Key>& table) {
  const std::size_t first_order = ranks_.size();
  for (std::size_t number = 0; number + 1 < tree.order_offsets.size(); ++number) {
    append_tables(tree.order(number), ranks_);
  }
  for (NodeId id = 0; id < tree.nodes.size(); ++id) {
    const model::Node& node = tree.nodes[id];
    if (!node.reads_levels()) continue;
    std::size_t first = ranks_.size();
    std::size_t length = 0;
    model::Rank cut = 0;
    if (node.kind() == model::NodeKind::rank) {
      const std::size_t number = node.order();
      length = tree.order(number).size + 1;
      first = first_order + (2 * (tree.order_offsets[number] + number)) +
              (node.missing_goes_right * length);
      cut = node.rank_cut();
    } else {
      const Span<const model::Level> set = level_set(tree, node);
      length = table_length(set);
      ranks_.resize(first + length, node.missing_goes_right);
      for (const model::Level level : set) ranks_[first + level] = 1 - node.missing_goes_right;
    }
    lookups_[root + id] = {
        static_cast<std::uint32_t>(first),
        static_cast<model::Level>(length - 1),
        cut,
    };
    const auto link = LinkFor<Key>{root + node.left} << kKeyBits<Key>;
    std::memcpy(&nodes_[root + id].link, &link, sizeof link);
    nodes_[root + id].column = table.level_column(node.feature);
  }
}

// Grows the top from the root. A split there costs the same however few rows reach it, and saves a
// step for each that does. So it joins if, going by the training rows, its share of the rows
// exceeds its cost in steps a walk.
template <class Key>
void PackedTrees<Key>::choose_top(const model::Tree& tree, double walked_share, Top& top) const {
  // A top split costs one comparison for each vector of the strip, and an overhead of this many.
  constexpr double kOverheadVectors = 6;
  // This many vector comparisons take as long as one step of a walk.
  constexpr double kVectorsPerStep = 3;
  const std::size_t n_vectors = kStripRows / kernels_->n_lanes;
  const double cost = (kOverheadVectors + static_cast<double>(n_vectors)) / kVectorsPerStep /
                      (kStripRows * walked_share);
  // If the top holds the whole tree, no walk need start, which saves a round of steps for each.
  const bool takes_all = static_cast<double>(tree.nodes.size()) / 2 * cost < kStepsPerRound;
  const double min_rows = takes_all ? 0 : tree.row_counts[0] * cost;

  std::vector<PackedId>& exits = top.exits;
  top.splits.clear();
  exits.assign(1, 0);
  for (std::uint32_t exit_number = 0; exit_number < exits.size(); ++exit_number) {
    while (top.splits.size() < kMaxTopSplits) {
      const NodeId id = exits[exit_number];
      const model::Node& node = tree.nodes[id];
      if (node.kind() != model::NodeKind::threshold || tree.row_counts[id] < min_rows) break;
      const PackedNode<Key>& packed = nodes_[top.root + id];
      // Recover the cut from the link. One that no key reaches does not fit a lane.
      const auto cut = (LinkFor<Key>{top.root + node.left + 1} << kKeyBits<Key>)-link_of(packed);
      if (cut > std::numeric_limits<Key>::max()) break;
      top.splits.push_back({static_cast<Key>(cut), packed.column, exit_number});
      exits[exit_number] = node.left;
      exits.push_back(node.left + 1);
      prefetch_line(&tree.row_counts[tree.nodes[node.left + 1].left]);
    }
  }
  top.is_whole_tree = (2 * top.splits.size()) + 1 == tree.nodes.size();
  for (PackedId& node_id : exits) node_id += top.root;
}

template <class Key>
void PackedTrees<Key>::route_rows(const Key* strip, std::size_t n_rows, ReadAhead read_ahead,
                                  NodeId* leaves) const {
  find_exits(strip, leaves);
  with_walker(strip, leaves, read_ahead, [&](const auto& walker) {
    WalkList walks;
    Walk* end = walks.data();
    for (std::size_t t = 0; t < tops_.size(); ++t) {
      if (!tops_[t].is_whole_tree) end = walker.start(t, n_rows, end);
    }
    walker.finish(walks.data(), end);
  });
  to_tree_numbering(leaves);
}

template <class Key>
void PackedTrees<Key>::route_listed(const Key* strip, Span<const Walk> walks, ReadAhead read_ahead,
                                    NodeId* leaves) const {
  find_exits(strip, leaves);
  if (!std::all_of(tops_.begin(), tops_.end(), [](const Top& top) { return top.is_whole_tree; })) {
    with_walker(strip, leaves, read_ahead, [&](const auto& walker) {
      WalkList own;
      walker.finish(own.data(), std::copy(walks.begin(), walks.end(), own.data()));
    });
  }
  to_tree_numbering(leaves);
}

template <class Key>
void PackedTrees<Key>::find_exits(const Key* strip, PackedId* node_ids) const {
  for (const Top& top : tops_) {
    std::array<Key, kStripRows> exit_of_row;
    kernels_->find_exits(strip, top.splits.data(), top.splits.size(), exit_of_row.data());
    const PackedId* exits = top.exits.data();
#pragma GCC unroll 8
    for (std::size_t row = 0; row < kStripRows; ++row) {
      PackedId node_id = exits[exit_of_row[row]];
      // Keeps the loop scalar: a vector gather would be slower.
      optimization_barrier(node_id);
      node_ids[row] = node_id;
    }
    node_ids += kStripRows;
  }
}

template <class Key>
template <class Use>
void PackedTrees<Key>::with_walker(const Key* strip, PackedId* node_ids, ReadAhead& read_ahead,
                                   Use use) const {
  const auto none = [](std::size_t /*node_id*/, Key /*key*/) { return 0U; };
  const auto by_level = [lookups = lookups_.data(), ranks = ranks_.data()](std::size_t node_id,
                                                                           Key key) {
    const Lookup lookup = lookups[node_id];
    return static_cast<unsigned>(
        ranks[lookup.first + std::min<std::uint64_t>(key, lookup.last_level)] > lookup.cut);
  };
  if (lookups_.empty()) {
    return use(Walker<Key, decltype(none)>{nodes_.data(), strip, node_ids, &read_ahead, none});
  }
  use(Walker<Key, decltype(by_level)>{nodes_.data(), strip, node_ids, &read_ahead, by_level});
}

template <class Key>
void PackedTrees<Key>::to_tree_numbering(PackedId* node_ids) const {
  for (const Top& top : tops_) {
    const PackedId root = top.root;
    for (std::size_t row = 0; row < kStripRows; ++row) node_ids[row] -= root;
    node_ids += kStripRows;
  }
}

template class PackedTrees<std::uint8_t>;
template class PackedTrees<std::uint32_t>;
template class PackedTrees<std::uint64_t>;

}  // namespace gapforest::predict
