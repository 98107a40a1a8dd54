#include "analysis/proximity_row.hpp"

#include <utility>

#include "base/isa.hpp"

namespace gapforest {
namespace {

// Most leaves end before the processor would have begun to fetch ahead by itself.
void prefetch_start(const Leaf& leaf) {
  constexpr std::size_t kMostBytes = 16 * kCacheLine;
  const std::size_t bytes =
      (leaf.members.size * sizeof(Member)) + (leaf.blocks.size * sizeof(Block));
  for (std::size_t offset = kCacheLine; offset < std::min(bytes, kMostBytes);
       offset += kCacheLine) {
    __builtin_prefetch(static_cast<const char*>(leaf.items()) + offset);
  }
}

}  // namespace

RowKernel::RowKernel(const Queries& queries, Tasks& tasks)
    : queries_(&queries),
      tasks_(&tasks),
      kernels_(&chosen_kernels<ProximityKernels>()),
      cells_(queries.index->n_trees()),
      reached_(cells_.size()),
      all_trees_(queries.index->n_words(), ~std::uint64_t{0}),
      sums_(queries.index->all().in_whole_tiles().length()),
      // An entry is written down before it is known to be one.
      positions_(sums_.size() + kTileLength),
      values_(sums_.size() + kTileLength) {
  std::fill_n(sums_.data(), sums_.size(), 0);
}

// Nearly every read here misses the cache. In loops of their own, the misses overlap.
const std::vector<ScaledLeaf>& RowKernel::find_leaves(std::size_t query) {
  const LeafIndex& index = *queries_->index;
  const RowId row = queries_->rows[query];
  query_ = query;
  const RowLeaves leaves = queries_->leaves;
  for (std::size_t tree = 0; tree < cells_.size(); ++tree) cells_[tree] = leaves.of_tree(tree)[row];
  std::size_t n_reached = 0;
  std::uint32_t tree = 0;
  read_ahead<RowLeaves::Cell>({cells_.data(), cells_.size()}, [&](RowLeaves::Cell cell) {
    reached_[n_reached] = {tree++, RowLeaves::leaf(cell)};
    n_reached += queries_->counts(cell) ? 1 : 0;
  });
  n_reached_ = n_reached;
  for (std::size_t i = 0; i < n_reached; ++i) {
    __builtin_prefetch(&index.tree(reached_[i].tree).heads[reached_[i].node]);
  }

  leaves_.resize(n_reached);
  for (std::size_t i = 0; i < n_reached; ++i) {
    static_cast<Leaf&>(leaves_[i]) = index.tree(reached_[i].tree).leaf(reached_[i].node);
  }
  double divisor = 0;
  for (const Leaf& leaf : leaves_) {
    divisor += leaf.share;
    __builtin_prefetch(leaf.items());
  }
  const auto is_empty = [](const Leaf& leaf) { return leaf.n_members == 0; };
  leaves_.erase(std::remove_if(leaves_.begin(), leaves_.end(), is_empty), leaves_.end());
  // The OOB kind has a divisor for each pair of rows, which is applied to the finished sums.
  divisor_ = index.kind() == ProximityKind::oob || leaves_.empty() ? 1 : divisor;
  for (ScaledLeaf& leaf : leaves_) leaf.scale = 1 / (divisor_ * leaf.unit);
  charge(reached_.size());
  return leaves_;
}

void RowKernel::add_leaves() {
  double* sums = sums_.data();
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    const ScaledLeaf& leaf = leaves_[i];
    if (i + 1 < leaves_.size()) prefetch_start(leaves_[i + 1]);
    const double scale = leaf.scale;
    read_ahead(leaf.members,
               [&](Member member) { sums[member.position] += member.weight * scale; });
    if (leaf.blocks.size > 0) kernels_->add_blocks(sums, leaf.blocks.data, leaf.blocks.size, scale);
    charge(leaf.n_items());
  }
}

// Finds the sums that the leaves have touched, and clears them. No list of them is kept while
// adding: where a leaf is dense, sweep(stretch) reads whole tiles, and take(position, sum) is
// called for the members of the leaves that lie elsewhere. Either may meet zeros.
template <class Sweep, class Take>
void RowKernel::drain(Sweep sweep, Take take) {
  // Sweeping this many positions costs about as much as visiting an item.
  constexpr std::size_t kPositionsPerItem = 32;
  double* sums = sums_.data();
  const auto sweep_and_clear = [&](Stretch stretch) {
    if (stretch.begin >= stretch.end) return;
    sweep(stretch);
    std::fill(sums + stretch.begin, sums + stretch.end, 0);
  };

  Stretch swept;
  for (ScaledLeaf& leaf : leaves_) {
    if (leaf.large < 0 || leaf.n_items() == 0) continue;
    const Stretch extent = leaf.extent().in_whole_tiles();
    if (extent.length() > kPositionsPerItem * leaf.n_items()) continue;
    if (extent.end < swept.begin || swept.end < extent.begin) {
      sweep_and_clear(extent);
      if (extent.length() > swept.length()) swept = extent;
    } else {
      sweep_and_clear({extent.begin, swept.begin});
      sweep_and_clear({swept.end, extent.end});
      swept = {std::min(swept.begin, extent.begin), std::max(swept.end, extent.end)};
    }
    leaf.members = {};
    leaf.blocks = {};
  }
  for (const ScaledLeaf& leaf : leaves_) {
    if (leaf.n_items() == 0 || swept.covers(leaf.extent())) continue;
    leaf.for_each_member([&](RowId position, float /*weight*/) {
      take(position, std::exchange(sums[position], 0));
    });
  }
  leaves_.clear();
}

RowEntries RowKernel::entries() {
  add_leaves();
  const double* sums = sums_.data();
  RowId* positions = positions_.data();
  double* values = values_.data();
  std::size_t size = 0;
  drain(
      [&](Stretch stretch) {
        const std::size_t end =
            size + kernels_->list_from(sums, stretch.begin, stretch.end, 0, positions + size);
        for (std::size_t i = size; i < end; ++i) values[i] = sums[positions[i]];
        size = end;
      },
      [&](RowId position, double sum) {
        positions[size] = position;
        values[size] = sum;
        size += sum > 0 ? 1 : 0;
      });

  const LeafIndex& index = *queries_->index;
  if (index.kind() == ProximityKind::oob) {
    const RowId own = queries_->position(query_);
    const std::uint64_t* words = index.out_of_bag_trees();
    kernels_->divide_by_shared_bits(values, positions, size, words, index.n_words(),
                                    own < 0 ? all_trees_.data() : words + (own * index.n_words()));
  }
  charge(size);
  return {positions, values, size};
}

double RowKernel::sum_squares(Stretch stretch) {
  for (Leaf& leaf : leaves_) leaf = leaf.around(stretch);
  double total = 0;
  if (queries_->index->kind() == ProximityKind::oob) {
    const auto [positions, values, size] = entries();
    for (std::size_t i = 0; i < size; ++i) {
      total += stretch.holds(positions[i]) ? values[i] * values[i] : 0;
    }
    return total;
  }

  add_leaves();
  // The outer blocks may have reached beyond the stretch.
  double* sums = sums_.data();
  const Stretch tiles = stretch.in_whole_tiles();
  std::fill(sums + tiles.begin, sums + stretch.begin, 0);
  std::fill(sums + stretch.end, sums + tiles.end, 0);
  drain([&](Stretch swept) { total += kernels_->sum_squares(sums, swept.begin, swept.end); },
        [&](RowId /*position*/, double sum) { total += sum * sum; });
  return total;
}

}  // namespace gapforest
