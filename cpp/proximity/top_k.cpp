#include "proximity/top_k.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "base/code_path.hpp"

namespace gapforest::proximity {
namespace {

const CodePath kBoundsPath("proximity.top_k.bounds");
const CodePath kRepeatPath("proximity.top_k.repeat");

// A bound is a 16-bit total of factor x count. Rounding a factor up may add one whole count, so a
// quarter of the range is set aside for that, which limits the total of the counts.
constexpr std::size_t kMaxBound = std::numeric_limits<std::uint16_t>::max();
constexpr std::size_t kMaxTotalCount = kMaxBound / 4;
constexpr RowId kLastRow = std::numeric_limits<RowId>::max();

// The heavier entry first, and then the lower row. See Entry for its fields.
constexpr auto kRanksBefore = [](const Entry& first, const Entry& second) {
  return first.index != second.index ? first.index > second.index : first.key < second.key;
};

// The numbers of the tiles that hold these positions.
PositionRange tiles_of(PositionRange positions) {
  return {positions.begin / kTileLength, positions.in_whole_tiles().end / kTileLength};
}

}  // namespace

DenseLeaves::DenseLeaves(const Queries& queries, const Execution& execution) {
  // Smaller leaves are quicker to add than to bound.
  constexpr std::size_t kMinMembers = 1024;
  // Writing a leaf out costs as much as adding it for this many queries.
  constexpr std::size_t kMinQueries = 16;
  // Up to this many positions for each count block, a leaf is cheaper to bound than to add, and
  // takes at most four times the memory.
  constexpr std::size_t kPositionsPerBlock = 32;
  const LeafIndex& index = *queries.index;
  // The OOB kind has a divisor for each pair of rows, which a bound cannot know.
  if (index.kind() == ProximityKind::oob) return;
  const auto frequent = frequent_leaves(queries, kMinMembers, kMinQueries, execution);
  if (frequent.empty()) return;

  by_leaf_.resize(index.large_leaves().size());
  parallel_blocks(execution.quiet(), {frequent.size(), 1}, [&](std::size_t number, auto /*end*/) {
    const Leaf& leaf = *frequent[number];
    const PositionRange extent = leaf.extent().in_whole_tiles();
    if (extent.length() > kPositionsPerBlock * leaf.blocks.size) return;
    Buffer<std::uint8_t> counts(extent.length());
    std::fill_n(counts.data(), counts.size(), 0);
    leaf.for_each_member([&](RowId position, float count) {
      counts[position - extent.begin] += static_cast<std::uint8_t>(count);
    });
    const std::uint8_t highest = *std::max_element(counts.data(), counts.data() + counts.size());
    by_leaf_[leaf.large_id] = {extent, std::move(counts), highest};
  });
  lowest_rows_.assign(divide_up(index.n_rows(), kTileLength), kLastRow);
  for (std::size_t position = 0; position < index.n_rows(); ++position) {
    RowId& lowest = lowest_rows_[position / kTileLength];
    lowest = std::min(lowest, index.row_at(position));
  }
}

TopK::TopK(const LeafIndex& index, const DenseLeaves& dense_leaves, std::size_t count)
    : index_(&index),
      dense_leaves_(&dense_leaves),
      count_(std::min(count, index.n_rows())),
      // The slack keeps pruning rare when only one or two entries are wanted.
      kept_((2 * count_) + 8),
      maxima_(tiles_of(index.all()).in_whole_tiles().length()),
      tiles_(maxima_.size() + kTileLength),
      fixed_bounds_(maxima_.size()) {}

Span<const Entry> TopK::of(RowAccumulator& accumulator, std::size_t query) {
  if (repeats_last_query(accumulator.find_leaves(query))) {
    kRepeatPath.mark();
    return {kept_.data(), size_};
  }
  take_dense_leaves(accumulator);
  size_ = 0;
  cutoff_ = make_entry(0, 0);
  if (dense_.empty()) {
    const RowEntries row = accumulator.entries();
    for (std::size_t i = 0; i < row.size; ++i) offer(row.positions[i], row.values[i]);
  } else {
    kBoundsPath.mark();
    search_tiles(accumulator);
  }
  prune();
  std::sort(kept_.data(), kept_.data() + size_, kRanksBefore);
  return {kept_.data(), size_};
}

void TopK::take_dense_leaves(RowAccumulator& accumulator) {
  dense_.clear();
  most_added_ = 0;
  std::size_t n_counts = 0;
  accumulator.take_large_leaves([&](const ScaledLeaf& leaf) {
    const DenseLeaves::Counts* dense = dense_leaves_->find(leaf);
    if (dense == nullptr || n_counts + dense->highest > kMaxTotalCount) return false;
    n_counts += dense->highest;
    most_added_ += leaf.scale * dense->highest;
    dense_.push_back({dense->counts.data(), dense->extent.begin, dense->extent.end, leaf.scale, 0});
    return true;
  });
}

// Queries with the same leaves, such as duplicates, have the same row.
bool TopK::repeats_last_query(const std::vector<ScaledLeaf>& leaves) {
  bool is_same = !leaves.empty() && leaves.size() == last_leaves_.size();
  last_leaves_.resize(leaves.size());
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (std::exchange(last_leaves_[i], leaves[i].items()) != leaves[i].items()) is_same = false;
  }
  // The OOB kind's divisors also depend on the trees where the query's leaf has no members.
  return is_same && index_->kind() != ProximityKind::oob;
}

// Most entries fail the first comparison.
inline void TopK::offer(RowId position, double proximity) {
  if (static_cast<float>(proximity) < weight_of(cutoff_)) return;
  const Entry entry = make_entry(index_->row_at(position), proximity);
  if (kRanksBefore(cutoff_, entry)) return;
  kept_[size_++] = entry;
  if (size_ == kept_.size()) prune();
}

// Keeps the best `count_` entries, the last of which becomes the cutoff.
void TopK::prune() {
  if (size_ < count_) return;
  Entry* kept = kept_.data();
  std::nth_element(kept, kept + count_ - 1, kept + size_, kRanksBefore);
  size_ = count_;
  cutoff_ = kept[count_ - 1];
}

// Steps 1 to 4 of top_k.hpp.
void TopK::search_tiles(RowAccumulator& accumulator) {
  PositionRange hull = accumulator.accumulate(maxima_.data());
  list_highest_tiles(accumulator, tiles_of(hull).in_whole_tiles());
  complete_tiles(accumulator);
  for (const DenseLeaf& dense : dense_) hull = hull.joined_with({dense.begin, dense.end});
  const PositionRange tiles = tiles_of(hull);
  list_contending_tiles(accumulator, tiles);
  complete_tiles(accumulator);
  std::fill(maxima_.begin() + tiles.begin, maxima_.begin() + tiles.end, 0);
  accumulator.clear();
}

// Lists in `tile_bounds_` the `count_` tiles with the highest maxima.
void TopK::list_highest_tiles(const RowAccumulator& accumulator, PositionRange tiles) {
  const std::size_t n_touched =
      accumulator.kernels().list_at_least(maxima_.data(), tiles.begin, tiles.end, 0, tiles_.data());
  const std::size_t count = std::min(count_, n_touched);
  std::partial_sort(tiles_.data(), tiles_.data() + count, tiles_.data() + n_touched,
                    [&](RowId first, RowId second) { return maxima_[first] > maxima_[second]; });
  // Each of these tiles has an entry of at least the last maximum, so that is a first cutoff.
  if (count == count_) cutoff_ = make_entry(kLastRow, maxima_[tiles_[count - 1]]);
  tile_bounds_.clear();
  for (const RowId tile : Span<RowId>{tiles_.data(), count}) {
    tile_bounds_.push_back({make_entry(0, maxima_[tile] + most_added_), tile});
  }
}

// Lists in `tile_bounds_` the tiles that could still reach the cutoff. A crude bound, the same for
// all tiles, picks those for which the tighter one is computed.
void TopK::list_contending_tiles(RowAccumulator& accumulator, PositionRange tiles) {
  const float needed = weight_of(cutoff_);
  std::size_t n_tiles = 0;
  for (RowId tile = tiles.begin; tile < tiles.end; ++tile) {
    tiles_[n_tiles] = tile;
    n_tiles += static_cast<float>(maxima_[tile] + most_added_) >= needed ? 1 : 0;
  }
  const double step = choose_step();
  accumulator.kernels().bound_tiles(tiles_.data(), n_tiles, dense_.data(), dense_.size(),
                                    fixed_bounds_.data());
  accumulator.count_work(tiles.length() + (n_tiles * dense_.size()));
  tile_bounds_.clear();
  for (std::size_t i = 0; i < n_tiles; ++i) {
    const RowId tile = tiles_[i];
    const double bound = maxima_[tile] + (fixed_bounds_[i] * step);
    if (bound <= 0 || static_cast<float>(bound) < needed) continue;
    tile_bounds_.push_back({make_entry(dense_leaves_->lowest_row_in(tile), bound), tile});
  }
}

// Sets the leaves' fixed-point factors, and returns the proximity that one unit stands for. If all
// scales are equal the bounds are exact, so that tiles which could only tie are skipped too.
double TopK::choose_step() {
  double largest = 0;
  for (const DenseLeaf& dense : dense_) largest = std::max(largest, dense.scale);
  const double n_steps = std::floor((kMaxBound - kMaxTotalCount) * largest / most_added_);
  for (DenseLeaf& dense : dense_) {
    dense.factor = static_cast<std::uint16_t>(std::ceil(dense.scale / largest * n_steps));
  }
  return largest / n_steps;
}

// The tiles with the highest bounds come first; they raise the cutoff so far that few others are
// left.
void TopK::complete_tiles(RowAccumulator& accumulator) {
  const std::size_t n_first = std::min(count_, tile_bounds_.size());
  std::partial_sort(
      tile_bounds_.data(), tile_bounds_.data() + n_first, tile_bounds_.data() + tile_bounds_.size(),
      [](TileBound first, TileBound second) { return kRanksBefore(first.best, second.best); });
  for (std::size_t i = 0; i < tile_bounds_.size(); ++i) {
    if (!kRanksBefore(cutoff_, tile_bounds_[i].best)) {
      complete_tile(accumulator, tile_bounds_[i].tile);
    }
    if (i + 1 == n_first) prune();
  }
}

void TopK::complete_tile(RowAccumulator& accumulator, RowId tile) {
  const RowId first = tile * kTileLength;
  double* sums = accumulator.sums();
  accumulator.kernels().add_to_tile(sums, first, dense_.data(), dense_.size());
  std::array<RowId, std::size_t{2} * kTileLength> positions;
  const std::size_t count = accumulator.kernels().list_at_least(
      sums, first, first + kTileLength, weight_of(cutoff_), positions.data());
  for (std::size_t i = 0; i < count; ++i) offer(positions[i], sums[positions[i]]);
  std::fill_n(sums + first, kTileLength, 0);
  // No later bound can then list the tile again.
  maxima_[tile] = -kInfinity;
  accumulator.count_work(dense_.size() * kTileLength / kBlockLength);
}

}  // namespace gapforest::proximity
