#include "proximity/row.hpp"

#include <utility>

#include "simd/dispatch.hpp"

namespace gapforest::proximity {
namespace {

bool is_clear(const double* block) {
  std::uint64_t bits = 0;
  for (int i = 0; i < kBlockLength; ++i) bits |= bit_cast<std::uint64_t>(block[i]);
  return bits == 0;
}

}  // namespace

RowKernel::RowKernel(const Queries& queries, Tasks& tasks)
    : queries_(&queries),
      tasks_(&tasks),
      kernels_(&simd::chosen_kernels<ProximityKernels>()),
      cells_(queries.index->n_trees()),
      reached_(cells_.size()),
      addends_(cells_.size()),
      all_trees_(queries.index->n_words(), ~std::uint64_t{0}),
      sums_(queries.index->all().in_whole_tiles().length()),
      // An entry is written down before it is known to be one.
      positions_(sums_.size() + kTileLength),
      values_(positions_.size()),
      weights_(positions_.size()) {
  std::fill_n(sums_.data(), sums_.size(), 0);
}

// Nearly every read here misses the cache. In loops of their own, the misses overlap.
const std::vector<ScaledLeaf>& RowKernel::find_leaves(std::size_t query) {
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

// The lines to fetch while the leaves are added: their items, and then the next query's cells. Most
// leaves end before the processor would have begun to fetch ahead by itself.
const Line* RowKernel::list_lines(std::size_t n_items) {
  // Enough to hide the wait for memory.
  constexpr std::size_t kHeadStart = 32;
  const std::size_t n_fetched = kHeadStart + (n_items / kItemsPerFetch);
  Line* lines = lines_.at_least(n_fetched + (2 * cells_.size()));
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
  for (std::size_t tree = 0; expected_row_ >= 0 && tree < cells_.size(); ++tree) {
    lines[size++] = {queries_->leaves.of_tree(tree) + expected_row_};
  }
  if (size < n_fetched) std::fill(lines + size, lines + n_fetched, Line{lines});
  for (std::size_t i = 0; i < kHeadStart; ++i) __builtin_prefetch(lines[i].address);
  return lines + kHeadStart;
}

void RowKernel::add_leaves() {
  std::size_t n_items = 0;
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    const ScaledLeaf& leaf = leaves_[i];
    addends_[i] = {
        leaf.items(),
        static_cast<std::uint32_t>(leaf.members.size),
        static_cast<std::uint32_t>(leaf.blocks.size),
        leaf.scale,
    };
    n_items += leaf.n_items();
  }
  kernels_->add_leaves(sums_.data(), addends_.data(), leaves_.size(), list_lines(n_items));
  charge(n_items);
}

// No list of the touched sums is kept while adding. Where a leaf is dense, whole tiles are to be
// swept; the leaves that lie elsewhere are kept, to be visited. Both ways may meet a sum again.
void RowKernel::choose_sweeps() {
  // Sweeping this many positions costs about as much as visiting an item.
  constexpr std::size_t kPositionsPerItem = 32;
  const auto sweep = [&](Stretch stretch) {
    if (stretch.begin < stretch.end) sweeps_.push_back(stretch);
  };

  sweeps_.clear();
  Stretch swept;
  for (ScaledLeaf& leaf : leaves_) {
    if (leaf.large < 0 || leaf.n_items() == 0) continue;
    const Stretch extent = leaf.extent().in_whole_tiles();
    if (extent.length() > kPositionsPerItem * leaf.n_items()) continue;
    if (extent.end < swept.begin || swept.end < extent.begin) {
      sweep(extent);
      if (extent.length() > swept.length()) swept = extent;
    } else {
      sweep({extent.begin, swept.begin});
      sweep({swept.end, extent.end});
      swept = swept.joined_with(extent);
    }
    leaf.members = {};
    leaf.blocks = {};
  }
  const auto is_swept = [&](const Leaf& leaf) {
    return leaf.n_items() == 0 || (swept.length() > 0 && swept.covers(leaf.extent()));
  };
  leaves_.erase(std::remove_if(leaves_.begin(), leaves_.end(), is_swept), leaves_.end());
}

// Calls use(position) wherever the leaves that are not swept may have left a sum.
template <class Use>
void RowKernel::visit_leaves(Use use) {
  for (const Leaf& leaf : leaves_) {
    read_ahead(leaf.members, [&](Member member) { use(member.position); });
    for (const Block block : leaf.blocks) {
      if (is_clear(&sums_[block.first])) continue;
      for (RowId i = 0; i < kBlockLength; ++i) use(block.first + i);
    }
  }
}

RowEntries RowKernel::entries() {
  add_leaves();
  choose_sweeps();
  double* sums = sums_.data();
  RowId* positions = positions_.data();
  double* values = values_.data();
  std::size_t size = 0;
  for (const auto [begin, end] : sweeps_) {
    const std::size_t last = size + kernels_->list_from(sums, begin, end, 0, positions + size);
    for (; size < last; ++size) values[size] = sums[positions[size]];
    std::fill(sums + begin, sums + end, 0);
  }
  visit_leaves([&](RowId position) {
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
  charge(size);
  return {positions, values, size};
}

RowWeights RowKernel::weights() {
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
  choose_sweeps();
  double* sums = sums_.data();
  for (const auto [begin, end] : sweeps_) {
    size += kernels_->take_weights(sums, begin, end, row_at, rows + size, weights + size);
  }
  visit_leaves([&](RowId position) { append(position, std::exchange(sums[position], 0)); });
  charge(size);
  return {rows, weights, size};
}

double RowKernel::sum_squares(Stretch stretch) {
  for (Leaf& leaf : leaves_) {
    if (leaf.large >= 0 && !stretch.covers(leaf.bounds)) leaf = leaf.around(stretch);
  }
  double total = 0;
  if (queries_->index->kind() == ProximityKind::oob) {
    const auto [positions, values, size] = entries();
    for (std::size_t i = 0; i < size; ++i) {
      total += stretch.holds(positions[i]) ? values[i] * values[i] : 0;
    }
    return total;
  }

  add_leaves();
  // Small leaves and the outer blocks may have reached beyond the stretch.
  double* sums = sums_.data();
  for (Leaf& leaf : leaves_) {
    if (leaf.large >= 0 || stretch.covers(leaf.extent())) continue;
    for (const Member member : leaf.members) {
      if (!stretch.holds(member.position)) sums[member.position] = 0;
    }
    leaf = leaf.around(stretch);
  }
  const Stretch tiles = stretch.in_whole_tiles();
  std::fill(sums + tiles.begin, sums + stretch.begin, 0);
  std::fill(sums + stretch.end, sums + tiles.end, 0);
  choose_sweeps();
  for (const auto [begin, end] : sweeps_) total += kernels_->take_squares(sums, begin, end);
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

Stretch RowKernel::spread(double* peaks) {
  add_leaves();
  choose_sweeps();
  const double* sums = sums_.data();
  Stretch hull;
  for (const Stretch swept : sweeps_) {
    kernels_->find_peaks(sums, swept.begin, swept.end, peaks);
    hull = hull.joined_with(swept);
  }
  for (const Leaf& leaf : leaves_) hull = hull.joined_with(leaf.extent());
  visit_leaves([&](std::size_t position) {
    peaks[position / kTileLength] = std::max(peaks[position / kTileLength], sums[position]);
  });
  return hull;
}

void RowKernel::clear() {
  double* sums = sums_.data();
  for (const auto [begin, end] : sweeps_) std::fill(sums + begin, sums + end, 0);
  visit_leaves([&](RowId position) { sums[position] = 0; });
}

}  // namespace gapforest::proximity
