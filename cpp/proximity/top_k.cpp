#include "proximity/top_k.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

namespace gapforest::proximity {
namespace {

// Bounds are 16-bit sums of factor x count, and rounding a factor up may add a whole count.
constexpr std::size_t kHighestBound = std::numeric_limits<std::uint16_t>::max();
constexpr std::size_t kMostCounts = kHighestBound / 4;
constexpr RowId kLastRow = std::numeric_limits<RowId>::max();

constexpr auto kHeavier = [](const Entry& first, const Entry& second) {
  return first.index != second.index ? first.index > second.index : first.key < second.key;
};

// The numbers of the tiles that hold these positions.
Stretch tiles_of(Stretch positions) {
  return {positions.begin / kTileLength, positions.in_whole_tiles().end / kTileLength};
}

}  // namespace

WideLeaves::WideLeaves(const Queries& queries, const Execution& execution) {
  // Smaller leaves are added faster than they are bounded.
  constexpr std::size_t kFewestMembers = 1024;
  // Spreading out a leaf costs as much as adding it for this many queries.
  constexpr std::size_t kFewestQueries = 16;
  // Up to here, bounding a leaf is cheaper than adding it, and takes at most four times its memory.
  constexpr std::size_t kPositionsPerBlock = 32;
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
    leaf.for_each_member([&](RowId position, float count) {
      counts[position - extent.begin] += static_cast<std::uint8_t>(count);
    });
    const std::uint8_t highest = *std::max_element(counts.data(), counts.data() + counts.size());
    by_leaf_[leaf.large] = {extent, std::move(counts), highest};
  });
  lowest_rows_.assign(divide_up(index.n_rows(), kTileLength), kLastRow);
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
      peaks_(tiles_of(index.all()).in_whole_tiles().length()),
      tiles_(peaks_.size() + kTileLength),
      bounds_(peaks_.size()) {}

Span<const Entry> Heaviest::of(RowKernel& kernel, std::size_t query) {
  if (repeats_last_query(kernel.find_leaves(query))) return {kept_.data(), size_};
  set_wide_leaves_aside(kernel);
  size_ = 0;
  lightest_ = make_entry(0, 0);
  if (wide_.empty()) {
    const RowEntries row = kernel.entries();
    for (std::size_t i = 0; i < row.size; ++i) offer(row.positions[i], row.values[i]);
  } else {
    search_tiles(kernel);
  }
  prune();
  std::sort(kept_.data(), kept_.data() + size_, kHeavier);
  return {kept_.data(), size_};
}

void Heaviest::set_wide_leaves_aside(RowKernel& kernel) {
  wide_.clear();
  most_added_ = 0;
  std::size_t n_counts = 0;
  kernel.set_aside([&](const ScaledLeaf& leaf) {
    const WideLeaves::Counts* wide = wide_leaves_->find(leaf);
    if (wide == nullptr || n_counts + wide->highest > kMostCounts) return false;
    n_counts += wide->highest;
    most_added_ += leaf.scale * wide->highest;
    wide_.push_back({wide->counts.data(), wide->extent.begin, wide->extent.end, leaf.scale, 0});
    return true;
  });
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

// The tiles where the other leaves are heaviest come first. They often set a mark so high that few
// others are worth bounding.
void Heaviest::search_tiles(RowKernel& kernel) {
  Stretch hull = kernel.spread(peaks_.data());
  promise_peaks(kernel, tiles_of(hull).in_whole_tiles());
  complete_tiles(kernel);
  for (const CountedLeaf& wide : wide_) hull = hull.joined_with({wide.begin, wide.end});
  const Stretch tiles = tiles_of(hull);
  promise_bounds(kernel, tiles);
  complete_tiles(kernel);
  std::fill(peaks_.begin() + tiles.begin, peaks_.begin() + tiles.end, 0);
  kernel.clear();
}

// For the tiles of the highest peaks, as many as entries are wanted.
void Heaviest::promise_peaks(const RowKernel& kernel, Stretch tiles) {
  const std::size_t n_touched =
      kernel.kernels().list_from(peaks_.data(), tiles.begin, tiles.end, 0, tiles_.data());
  const std::size_t count = std::min(count_, n_touched);
  std::partial_sort(tiles_.data(), tiles_.data() + count, tiles_.data() + n_touched,
                    [&](RowId first, RowId second) { return peaks_[first] > peaks_[second]; });
  // Each of those tiles has an entry of at least this weight, in whichever row.
  if (count == count_) lightest_ = make_entry(kLastRow, peaks_[tiles_[count - 1]]);
  promises_.clear();
  for (const RowId tile : Span<RowId>{tiles_.data(), count}) {
    promises_.push_back({make_entry(0, peaks_[tile] + most_added_), tile});
  }
}

void Heaviest::promise_bounds(RowKernel& kernel, Stretch tiles) {
  const float needed = weight_of(lightest_);
  std::size_t n_tiles = 0;
  for (RowId tile = tiles.begin; tile < tiles.end; ++tile) {
    tiles_[n_tiles] = tile;
    n_tiles += static_cast<float>(peaks_[tile] + most_added_) >= needed ? 1 : 0;
  }
  const double step = choose_step();
  kernel.kernels().bound_tiles(tiles_.data(), n_tiles, wide_.data(), wide_.size(), bounds_.data());
  kernel.charge(tiles.length() + (n_tiles * wide_.size()));
  promises_.clear();
  for (std::size_t i = 0; i < n_tiles; ++i) {
    const RowId tile = tiles_[i];
    const double bound = peaks_[tile] + (bounds_[i] * step);
    if (bound <= 0 || static_cast<float>(bound) < needed) continue;
    promises_.push_back({make_entry(wide_leaves_->lowest_row_in(tile), bound), tile});
  }
}

// Sets the factors, and returns the proximity that a bound of 1 stands for. If all scales are
// equal the bounds are exact, so that tiles can be passed over that would only tie.
double Heaviest::choose_step() {
  double largest = 0;
  for (const CountedLeaf& wide : wide_) largest = std::max(largest, wide.scale);
  const double n_steps = std::floor((kHighestBound - kMostCounts) * largest / most_added_);
  for (CountedLeaf& wide : wide_) {
    wide.factor = static_cast<std::uint16_t>(std::ceil(wide.scale / largest * n_steps));
  }
  return largest / n_steps;
}

// The most promising come first; they raise `lightest_` so far that few others are left.
void Heaviest::complete_tiles(RowKernel& kernel) {
  const std::size_t n_first = std::min(count_, promises_.size());
  std::partial_sort(
      promises_.data(), promises_.data() + n_first, promises_.data() + promises_.size(),
      [](Promise first, Promise second) { return kHeavier(first.best, second.best); });
  for (std::size_t i = 0; i < promises_.size(); ++i) {
    if (!kHeavier(lightest_, promises_[i].best)) complete_tile(kernel, promises_[i].tile);
    if (i + 1 == n_first) prune();
  }
}

void Heaviest::complete_tile(RowKernel& kernel, RowId tile) {
  const RowId first = tile * kTileLength;
  double* sums = kernel.sums();
  kernel.kernels().add_to_tile(sums, first, wide_.data(), wide_.size());
  std::array<RowId, std::size_t{2} * kTileLength> positions;
  const std::size_t count = kernel.kernels().list_from(sums, first, first + kTileLength,
                                                       weight_of(lightest_), positions.data());
  for (std::size_t i = 0; i < count; ++i) offer(positions[i], sums[positions[i]]);
  std::fill_n(sums + first, kTileLength, 0);
  peaks_[tile] = -kInfinity;
  kernel.charge(wide_.size() * kTileLength / kBlockLength);
}

}  // namespace gapforest::proximity
