#include "analysis/proximity_heaviest.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

namespace gapforest {
namespace {

// The bounds of this many positions stay in the first-level cache.
constexpr RowId kChunkLength = 4096;
// Bounds are 16-bit sums of factor x count, and rounding a factor up may add a whole count.
constexpr std::size_t kHighestBound = std::numeric_limits<std::uint16_t>::max();
constexpr std::size_t kMostCounts = kHighestBound / 4;

constexpr auto kHeavier = [](const Entry& first, const Entry& second) {
  return first.index != second.index ? first.index > second.index : first.key < second.key;
};

}  // namespace

WideLeaves::WideLeaves(const Queries& queries, const Execution& execution) {
  // Smaller leaves are added faster than they are bounded.
  constexpr std::size_t kFewestMembers = 1024;
  // Spreading out a leaf costs as much as adding it for this many queries.
  constexpr std::size_t kFewestQueries = 16;
  // Up to here, bounding a leaf is cheaper than adding it, and takes under thrice its memory.
  constexpr std::size_t kPositionsPerBlock = (2 * sizeof(Block)) + kBlockLength;
  const LeafIndex& index = *queries.index;
  // A bound cannot know the divisor of a pair of rows.
  if (index.kind() == ProximityKind::oob) return;
  const auto busy = busy_leaves(queries, kFewestMembers, kFewestQueries, execution);
  if (busy.empty()) return;

  by_leaf_.resize(index.large_leaves().size());
  parallel_blocks(execution.quiet(), {busy.size(), 1}, [&](std::size_t number, auto /*end*/) {
    const Leaf& leaf = *busy[number];
    const Stretch extent = leaf.extent().in_whole_tiles();
    if (extent.length() > kPositionsPerBlock * leaf.blocks.size) return;
    Buffer<std::uint8_t> counts(extent.length());
    std::fill_n(counts.data(), counts.size(), 0);
    for (const Block& block : leaf.blocks) {
      std::memcpy(&counts[block.first - extent.begin], &block.counts, kBlockLength);
    }
    const std::uint8_t highest = *std::max_element(counts.data(), counts.data() + counts.size());
    by_leaf_[leaf.large] = {extent, std::move(counts), highest};
  });
  lowest_rows_.assign(divide_up(index.n_rows(), kTileLength), std::numeric_limits<RowId>::max());
  for (std::size_t position = 0; position < index.n_rows(); ++position) {
    RowId& lowest = lowest_rows_[position / kTileLength];
    lowest = std::min(lowest, index.row_at(position));
  }
}

Heaviest::Heaviest(const LeafIndex& index, const WideLeaves& wide_leaves, std::size_t count)
    : index_(&index),
      wide_leaves_(&wide_leaves),
      count_(std::min(count, index.n_rows())),
      // The slack keeps pruning rare when only one or two entries are wanted.
      kept_((2 * count_) + 8),
      highest_partial_(divide_up(index.n_rows(), kTileLength)),
      bounds_(kChunkLength) {}

Span<const Entry> Heaviest::of(RowKernel& kernel, std::size_t query) {
  if (repeats_last_query(kernel.find_leaves(query))) return {kept_.data(), size_};
  wide_.clear();
  std::size_t n_counts = 0;
  kernel.set_aside([&](const ScaledLeaf& leaf) {
    const WideLeaves::Counts* wide = wide_leaves_->find(leaf);
    if (wide == nullptr || n_counts + wide->highest > kMostCounts) return false;
    n_counts += wide->highest;
    wide_.push_back({wide->extent, wide, leaf.scale, 0});
    return true;
  });

  const RowEntries row = kernel.entries();
  size_ = 0;
  lightest_ = make_entry(0, 0);
  for (std::size_t i = 0; i < row.size; ++i) offer(row.positions[i], row.values[i]);
  prune();
  if (!wide_.empty()) add_wide_leaves(kernel, row);
  std::sort(kept_.data(), kept_.data() + size_, kHeavier);
  return {kept_.data(), size_};
}

// Queries with the same leaves, such as duplicates, have the same row.
bool Heaviest::repeats_last_query(const std::vector<ScaledLeaf>& leaves) {
  bool is_same = !leaves.empty() && leaves.size() == last_leaves_.size();
  last_leaves_.resize(leaves.size());
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (std::exchange(last_leaves_[i], leaves[i].items()) != leaves[i].items()) is_same = false;
  }
  // The OOB kind's divisors also depend on the trees where the query's leaf has no members.
  return is_same && index_->kind() != ProximityKind::oob;
}

// Most entries fail the first comparison.
inline void Heaviest::offer(RowId position, double proximity) {
  if (static_cast<float>(proximity) < weight_of(lightest_)) return;
  const Entry entry = make_entry(index_->row_at(position), proximity);
  if (kHeavier(lightest_, entry)) return;
  kept_[size_++] = entry;
  if (size_ == kept_.size()) prune();
}

void Heaviest::prune() {
  if (size_ < count_) return;
  Entry* kept = kept_.data();
  std::nth_element(kept, kept + count_ - 1, kept + size_, kHeavier);
  size_ = count_;
  lightest_ = kept[count_ - 1];
}

// `partial` is the row without the wide leaves, and has been offered. Entries only grow, so
// `lightest_` still holds.
void Heaviest::add_wide_leaves(RowKernel& kernel, RowEntries partial) {
  // Looking up a count costs as much as bounding this many.
  constexpr std::size_t kPositionsPerLookUp = 32;
  size_ = 0;
  Stretch hull = wide_.front();
  double most_added = 0;
  for (const ScaledCounts& wide : wide_) {
    hull = {std::min(hull.begin, wide.begin), std::max(hull.end, wide.end)};
    most_added += wide.scale * wide.leaf->highest;
  }
  const float needed = weight_of(lightest_);
  const auto has_chance = [&](double sum) {
    return static_cast<float>(sum + most_added) >= needed;
  };
  const bool has_few_candidates =
      !has_chance(0) &&
      static_cast<std::size_t>(std::count_if(partial.values, partial.values + partial.size,
                                             has_chance)) <= hull.length() / kPositionsPerLookUp;
  if (has_few_candidates) hull = {};

  double* sums = kernel.sums();
  for (std::size_t i = 0; i < partial.size; ++i) {
    const RowId position = partial.positions[i];
    if (hull.holds(position)) {
      double& highest = highest_partial_[position / kTileLength];
      sums[position] = partial.values[i];
      highest = std::max(highest, partial.values[i]);
    } else if (has_chance(partial.values[i])) {
      complete_entry(position, partial.values[i]);
    }
  }
  if (!has_few_candidates) {
    bound_tiles(kernel, hull);
    complete_tiles(kernel);
    for (std::size_t i = 0; i < partial.size; ++i) sums[partial.positions[i]] = 0;
  }
  prune();
}

void Heaviest::complete_entry(RowId position, double sum) {
  for (const ScaledCounts& wide : wide_) {
    if (wide.holds(position)) sum += *wide.leaf->at(position) * wide.scale;
  }
  offer(position, sum);
}

// Sets the factors, and returns the proximity that a bound of 1 stands for. If all scales are
// equal the bounds are exact, so that tiles can be passed over that would only tie.
double Heaviest::choose_step() {
  double largest = 0;
  double total = 0;
  for (const ScaledCounts& wide : wide_) {
    largest = std::max(largest, wide.scale);
    total += wide.scale * wide.leaf->highest;
  }
  const double n_steps = std::floor((kHighestBound - kMostCounts) * largest / total);
  for (ScaledCounts& wide : wide_) {
    wide.factor = static_cast<std::uint16_t>(std::ceil(wide.scale / largest * n_steps));
  }
  return largest / n_steps;
}

void Heaviest::bound_tiles(RowKernel& kernel, Stretch stretch) {
  // Bounding a tile is as much work as adding this many items.
  constexpr std::size_t kItemsPerTile = 2;
  const double step = choose_step();
  promises_.clear();
  std::array<std::uint16_t, kChunkLength / kTileLength> peaks{};
  for (RowId first = stretch.begin; first < stretch.end; first += kChunkLength) {
    const RowId last = std::min(first + kChunkLength, stretch.end);
    for (const ScaledCounts& wide : wide_) {
      const Stretch part{std::max(first, wide.begin), std::min(last, wide.end)};
      if (part.begin >= part.end) continue;
      kernel.kernels().add_bounds(&bounds_[part.begin - first], wide.leaf->at(part.begin),
                                  part.length(), wide.factor);
      kernel.charge(kItemsPerTile * part.length() / kTileLength);
    }
    const RowId n_tiles = (last - first) / kTileLength;
    kernel.kernels().take_peaks(bounds_.data(), n_tiles, peaks.data());
    for (RowId i = 0; i < n_tiles; ++i) {
      const RowId tile = (first / kTileLength) + i;
      const double bound = std::exchange(highest_partial_[tile], 0) + (peaks[i] * step);
      const Entry best = make_entry(wide_leaves_->lowest_row_in(tile), bound);
      if (bound > 0 && !kHeavier(lightest_, best)) promises_.push_back({best, tile * kTileLength});
    }
  }
}

// The most promising come first; they raise `lightest_` so far that few others are left.
void Heaviest::complete_tiles(RowKernel& kernel) {
  const std::size_t n_first = std::min(count_, promises_.size());
  std::partial_sort(
      promises_.data(), promises_.data() + n_first, promises_.data() + promises_.size(),
      [](Promise first, Promise second) { return kHeavier(first.best, second.best); });
  for (std::size_t i = 0; i < promises_.size(); ++i) {
    if (i == n_first) prune();
    if (!kHeavier(lightest_, promises_[i].best)) complete_tile(kernel, promises_[i].first);
  }
}

void Heaviest::complete_tile(RowKernel& kernel, RowId first) {
  double* sums = kernel.sums();
  for (const ScaledCounts& wide : wide_) {
    if (!wide.holds(first)) continue;
    kernel.kernels().add_tile(sums + first, wide.leaf->at(first), wide.scale);
  }
  std::array<RowId, std::size_t{2} * kTileLength> positions;
  const std::size_t count = kernel.kernels().list_from(sums, first, first + kTileLength,
                                                       weight_of(lightest_), positions.data());
  for (std::size_t i = 0; i < count; ++i) offer(positions[i], sums[positions[i]]);
  std::fill_n(sums + first, kTileLength, 0);
  kernel.charge(wide_.size() * kTileLength / kBlockLength);
}

}  // namespace gapforest
