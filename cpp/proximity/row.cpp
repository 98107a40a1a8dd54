#include "proximity/row.hpp"

#include <utility>

#include "base/prefetch.hpp"
#include "simd/dispatch.hpp"

namespace gapforest::proximity {

RowAccumulator::RowAccumulator(const Queries& queries, Tasks& tasks)
    : queries_(&queries),
      tasks_(&tasks),
      kernels_(&simd::chosen_kernels<ProximityKernels>()),
      cells_(queries.index->n_trees()),
      reached_(cells_.size()),
      leaf_items_(cells_.size()),
      all_trees_(queries.index->n_words(), ~std::uint64_t{0}),
      sums_(queries.index->all().in_whole_tiles().length()),
      // The kernels write past the last entry.
      positions_(sums_.size() + kTileLength),
      values_(positions_.size()),
      weights_(positions_.size()) {
  std::fill_n(sums_.data(), sums_.size(), 0);
}

// Nearly every read here misses the cache. Each kind of read has a loop of its own, so that the
// misses overlap.
const std::vector<ScaledLeaf>& RowAccumulator::find_leaves(std::size_t query) {
  const LeafIndex& index = *queries_->index;
  const RowId row = queries_->rows[query];
  query_ = query;
  const model::RowLeaves leaves = queries_->leaves;
  for (std::size_t tree = 0; tree < cells_.size(); ++tree) cells_[tree] = leaves.of_tree(tree)[row];
  std::size_t n_reached = 0;
  std::uint32_t tree = 0;
  read_ahead<model::RowLeaves::Cell>({cells_.data(), cells_.size()},
                                     [&](model::RowLeaves::Cell cell) {
                                       reached_[n_reached] = {tree++, model::RowLeaves::leaf(cell)};
                                       n_reached += queries_->uses_tree(cell) ? 1 : 0;
                                     });
  n_reached_ = n_reached;
  for (std::size_t i = 0; i < n_reached; ++i) {
    prefetch_line(&index.tree(reached_[i].tree).headers[reached_[i].node]);
  }

  leaves_.resize(n_reached);
  for (std::size_t i = 0; i < n_reached; ++i) {
    static_cast<Leaf&>(leaves_[i]) = index.tree(reached_[i].tree).leaf(reached_[i].node);
  }
  double divisor = 0;
  for (const Leaf& leaf : leaves_) {
    divisor += leaf.share;
    prefetch_line(leaf.items());
  }
  const auto is_empty = [](const Leaf& leaf) { return leaf.n_members == 0; };
  leaves_.erase(std::remove_if(leaves_.begin(), leaves_.end(), is_empty), leaves_.end());
  // The OOB kind has a divisor for each pair of rows, which is applied to the finished sums.
  divisor_ = index.kind() == ProximityKind::oob || leaves_.empty() ? 1 : divisor;
  for (ScaledLeaf& leaf : leaves_) leaf.scale = 1 / (divisor_ * leaf.normalizer);
  count_work(reached_.size());
  return leaves_;
}

// Lists the cache lines to prefetch while the leaves are added: their items, and then the next
// query's cells. Most leaves are too short for the hardware prefetcher to notice.
const PrefetchLine* RowAccumulator::list_lines(std::size_t n_items) {
  // These are fetched before adding begins: enough to hide the latency of memory.
  constexpr std::size_t kHeadStart = 32;
  const std::size_t n_fetched = kHeadStart + (n_items / kItemsPerFetch);
  PrefetchLine* lines = lines_.at_least(n_fetched + (2 * cells_.size()));
  std::size_t size = 0;
  for (const Leaf& leaf : leaves_) {
    // `find_leaves` has fetched the first line.
    const auto* first = static_cast<const std::byte*>(leaf.items());
    const auto length = static_cast<std::ptrdiff_t>(leaf.n_items() * sizeof(Member));
    for (std::ptrdiff_t done = kCacheLine; done < length; done += kCacheLine) {
      lines[size++] = {first + done};
    }
    if (length > 0) lines[size++] = {first + length - 1};
  }
  for (std::size_t tree = 0; next_row_ >= 0 && tree < cells_.size(); ++tree) {
    lines[size++] = {queries_->leaves.of_tree(tree) + next_row_};
  }
  if (size < n_fetched) std::fill(lines + size, lines + n_fetched, PrefetchLine{lines});
  for (std::size_t i = 0; i < kHeadStart; ++i) prefetch_line(lines[i].address);
  return lines + kHeadStart;
}

void RowAccumulator::add_leaves() {
  std::size_t n_items = 0;
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    const ScaledLeaf& leaf = leaves_[i];
    leaf_items_[i] = {
        leaf.items(),
        static_cast<std::uint32_t>(leaf.members.size),
        static_cast<std::uint32_t>(leaf.blocks.size),
        leaf.scale,
    };
    n_items += leaf.n_items();
  }
  kernels_->add_leaves(sums_.data(), leaf_items_.data(), leaves_.size(), list_lines(n_items));
  count_work(n_items);
}

// Decides how the touched sums will be found. A leaf whose members lie close together becomes a
// range in `scans_`, and `leaves_` keeps only those that must be revisited. A sum may be met twice,
// which is harmless, since the first meeting sets it to zero.
void RowAccumulator::choose_scans() {
  // Scanning this many positions costs about as much as revisiting one item.
  constexpr std::size_t kPositionsPerItem = 32;
  const auto scan = [&](PositionRange range) {
    if (range.begin < range.end) scans_.push_back(range);
  };

  scans_.clear();
  // The longest connected range so far. A leaf that overlaps it adds only what lies outside.
  PositionRange scanned;
  for (ScaledLeaf& leaf : leaves_) {
    if (leaf.large_id < 0 || leaf.n_items() == 0) continue;
    const PositionRange extent = leaf.extent().in_whole_tiles();
    if (extent.length() > kPositionsPerItem * leaf.n_items()) continue;
    if (extent.end < scanned.begin || scanned.end < extent.begin) {
      scan(extent);
      if (extent.length() > scanned.length()) scanned = extent;
    } else {
      scan({extent.begin, scanned.begin});
      scan({scanned.end, extent.end});
      scanned = scanned.joined_with(extent);
    }
    leaf.members = {};
    leaf.blocks = {};
  }
  const auto is_scanned = [&](const Leaf& leaf) {
    return leaf.n_items() == 0 || (scanned.length() > 0 && scanned.covers(leaf.extent()));
  };
  leaves_.erase(std::remove_if(leaves_.begin(), leaves_.end(), is_scanned), leaves_.end());
}

// Calls use(position) wherever the leaves that are not scanned may have left a sum.
template <class Use>
void RowAccumulator::revisit_leaves(Use use) {
  for (const Leaf& leaf : leaves_) {
    read_ahead(leaf.members, [&](Member member) { use(member.position); });
    for (const CountBlock block : leaf.blocks) {
      for (RowId i = 0; i < kBlockLength; ++i) use(block.first + i);
    }
  }
}

RowEntries RowAccumulator::entries() {
  add_leaves();
  choose_scans();
  double* sums = sums_.data();
  RowId* positions = positions_.data();
  double* values = values_.data();
  std::size_t size = 0;
  for (const auto [begin, end] : scans_) {
    const std::size_t last = size + kernels_->list_at_least(sums, begin, end, 0, positions + size);
    for (; size < last; ++size) values[size] = sums[positions[size]];
    std::fill(sums + begin, sums + end, 0);
  }
  revisit_leaves([&](RowId position) {
    const double sum = std::exchange(sums[position], 0);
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
  count_work(size);
  return {positions, values, size};
}

RowWeights RowAccumulator::weights() {
  const RowId* row_at = queries_->index->rows();
  RowId* rows = positions_.data();
  float* weights = weights_.data();
  std::size_t size = 0;
  const auto append = [&](RowId position, double value) {
    const auto weight = static_cast<float>(value);
    rows[size] = row_at[position];
    weights[size] = weight;
    size += weight > 0 ? 1 : 0;
  };
  if (queries_->index->kind() == ProximityKind::oob) {
    const RowEntries row = entries();
    for (std::size_t i = 0; i < row.size; ++i) append(row.positions[i], row.values[i]);
    return {rows, weights, size};
  }

  add_leaves();
  choose_scans();
  double* sums = sums_.data();
  for (const auto [begin, end] : scans_) {
    size += kernels_->take_weights(sums, begin, end, row_at, rows + size, weights + size);
  }
  revisit_leaves([&](RowId position) { append(position, std::exchange(sums[position], 0)); });
  count_work(size);
  return {rows, weights, size};
}

double RowAccumulator::sum_squares(PositionRange range) {
  for (Leaf& leaf : leaves_) {
    if (leaf.large_id >= 0 && !range.covers(leaf.bounds)) leaf = leaf.clipped_to(range);
  }
  double total = 0;
  if (queries_->index->kind() == ProximityKind::oob) {
    const auto [positions, values, size] = entries();
    for (std::size_t i = 0; i < size; ++i) {
      total += range.holds(positions[i]) ? values[i] * values[i] : 0;
    }
    return total;
  }

  add_leaves();
  // Small leaves, and the outer count blocks of large ones, may have added outside the range.
  double* sums = sums_.data();
  for (Leaf& leaf : leaves_) {
    if (leaf.large_id >= 0 || range.covers(leaf.extent())) continue;
    for (const Member member : leaf.members) {
      if (!range.holds(member.position)) sums[member.position] = 0;
    }
    leaf = leaf.clipped_to(range);
  }
  const PositionRange tiles = range.in_whole_tiles();
  std::fill(sums + tiles.begin, sums + range.begin, 0);
  std::fill(sums + range.end, sums + tiles.end, 0);
  choose_scans();
  for (const auto [begin, end] : scans_) total += kernels_->take_squares(sums, begin, end);
  for (const Leaf& leaf : leaves_) {
    double part = 0;
    if (leaf.blocks.size > 0) {
      part = kernels_->take_block_squares(sums, leaf.blocks.data, leaf.blocks.size);
    }
    read_ahead(leaf.members, [&](Member member) {
      const double sum = std::exchange(sums[member.position], 0);
      part += sum * sum;
    });
    total += part;
  }
  return total;
}

PositionRange RowAccumulator::accumulate(double* maxima) {
  add_leaves();
  choose_scans();
  const double* sums = sums_.data();
  PositionRange hull;
  for (const PositionRange scanned : scans_) {
    kernels_->find_tile_maxima(sums, scanned.begin, scanned.end, maxima);
    hull = hull.joined_with(scanned);
  }
  for (const Leaf& leaf : leaves_) hull = hull.joined_with(leaf.extent());
  revisit_leaves([&](std::size_t position) {
    maxima[position / kTileLength] = std::max(maxima[position / kTileLength], sums[position]);
  });
  return hull;
}

void RowAccumulator::clear() {
  double* sums = sums_.data();
  for (const auto [begin, end] : scans_) std::fill(sums + begin, sums + end, 0);
  revisit_leaves([&](RowId position) { sums[position] = 0; });
}

}  // namespace gapforest::proximity
