// The cells that are not zero are radix-sorted by a 32-bit key (kernels.hpp), and numbered in that
// order; zero is given its rank between the negative and the positive ones. Only doubles that tie
// as floats are sorted again in full. Keys that lie on a short grid, as those of small whole
// numbers do, are not sorted at all, but marked in a table.
#include "data/ranker.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/code_path.hpp"

namespace gapforest::data {
namespace {

using Cell = Ranker::Cell;

const CodePath kByTablePath("data.ranks_by_table");
const CodePath kMergedRanksPath("data.merged_ranks");
const CodePath kSortInPartsPath("data.sort_in_parts");

// A 64-bit key, which sorts as the double does. Both zeros have the same.
std::uint64_t long_key_of(double value) {
  constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63U;
  const auto bits = bit_cast<std::uint64_t>(value);
  const std::uint64_t flip = 0 - (bits >> 63U);
  return ((bits ^ flip) - flip) | (kSignBit & ~flip);
}

// Numbers the keys that a column may hold, given their extremes and their common trailing zeros.
// Slot 0 is that of NaN, and of any other key below the lowest.
class KeyGrid {
 public:
  explicit KeyGrid(const ListedKeys& listed)
      : shift_(__builtin_ctz(listed.set_bits)), floor_(listed.lowest - (1U << shift_)) {}

  [[nodiscard]] std::size_t slot_of(std::uint32_t key) const {
    return (std::max(key, floor_) - floor_) >> shift_;
  }

 private:
  unsigned shift_;
  std::uint32_t floor_;
};

}  // namespace

Ranker::Ranker(Execution execution)
    : execution_(std::move(execution)), kernels_(&simd::chosen_kernels<Kernels>()) {}

template <class Real>
Column Ranker::rank(Span<const Real> values, bool has_more_zeros) {
  // Clearing and numbering this many slots costs less than sorting a cell.
  constexpr std::size_t kSlotsPerCell = 4;
  static_assert(kMissingKey == kMissingCode, "NaN keeps its key as its code");
  Cell* cells = first_.at_least(values.size);
  ListedKeys listed{};
  if constexpr (sizeof(Real) == sizeof(float)) {
    listed = kernels_->list_floats(values.data, values.size, cells);
  } else {
    listed = kernels_->list_doubles(values.data, values.size, cells);
  }
  cells_ = {cells, listed.count};
  second_.at_least(listed.count);
  const bool has_zero = has_more_zeros || listed.count < values.size;
  if (listed.are_exact && listed.set_bits != 0 &&
      KeyGrid(listed).slot_of(listed.highest) <= kSlotsPerCell * listed.count) {
    return rank_by_table(listed, has_zero);
  }
  sort(listed.count);

  // The sorted cells are NaN, then the negative values, then the positive ones.
  Column column;
  Cell* next = cells_.begin();
  const auto take_below = [&](std::uint64_t limit) {
    Cell* first = next;
    next = std::partition_point(first, cells_.end(), [=](Cell cell) { return cell.key < limit; });
    return Span<Cell>{first, static_cast<std::size_t>(next - first)};
  };
  const auto rank_all = [&](Span<Cell> some) {
    return listed.are_exact ? rank_keys(some) : rank_values(some, values.data);
  };
  column.has_missing = take_below(kMissingKey + 1).size > 0;
  highest_ = column.has_missing ? kMissingCode : kMissingCode - 1;
  rank_all(take_below(kZeroKey));
  if (has_zero) column.zero_code = ++highest_;
  rank_all(take_below(std::numeric_limits<std::uint64_t>::max()));
  return column;
}

template Column Ranker::rank(Span<const float>, bool);
template Column Ranker::rank(Span<const double>, bool);

Column Ranker::rank_by_table(const ListedKeys& listed, bool has_zero) {
  kByTablePath.mark();
  const KeyGrid grid(listed);
  const std::size_t n_slots = grid.slot_of(listed.highest) + 1;
  // By slot: first whether any cell has it, and then its code.
  Code* slots = slots_.at_least(n_slots);
  std::fill_n(slots, n_slots, 0);
  for (const Cell cell : cells_) slots[grid.slot_of(cell.key)] = 1;

  Column column;
  column.has_missing = slots[0] != 0;
  Code code = -1;
  const auto number = [&](std::size_t begin, std::size_t end) {
    for (std::size_t slot = begin; slot < end; ++slot) slots[slot] = code += slots[slot];
  };
  const std::size_t first_positive = std::min(grid.slot_of(kZeroKey) + 1, n_slots);
  number(0, first_positive);
  if (has_zero) column.zero_code = ++code;
  number(first_positive, n_slots);
  highest_ = code;
  for (Cell& cell : cells_) cell.key = slots[grid.slot_of(cell.key)];
  return column;
}

void Ranker::merge_ranks(Column& column) {
  constexpr Code kMaxShort = std::numeric_limits<std::uint16_t>::max();
  // The ranks at each end stay exact, since a cut often sets a few extreme rows apart.
  constexpr Code kExact = 256;
  // Two codes are held back, so that zero shares none with its neighbours on either side.
  constexpr Code kInnerCodes = kMaxShort - (2 * kExact) - 2;
  if (highest_ <= kMaxShort) return;
  kMergedRanksPath.mark();
  const Code n_inner = highest_ - (2 * kExact);
  const double scale = static_cast<double>(kInnerCodes) / n_inner;
  // The inner ranks are scaled down, and the ends only shifted. `apart` steps around zero's code.
  const auto merged = [=, zero = column.zero_code](Code code) {
    const Code inner = std::clamp(code - kExact, 0, n_inner);
    const Code apart =
        zero < kExact ? 0 : static_cast<Code>(code >= zero) + static_cast<Code>(code > zero);
    return code - inner + static_cast<Code>(inner * scale) + apart;
  };
  for (Cell& cell : cells_) cell.key = merged(static_cast<Code>(cell.key));
  if (column.zero_code != kNoCode) column.zero_code = merged(column.zero_code);
  highest_ = merged(highest_);
  column.merges_values = true;
}

std::vector<Entry> Ranker::entries() {
  // Key and index change places, so that the sort is by position.
  for (Cell& cell : cells_) {
    cell = {static_cast<std::uint32_t>(cell.index), static_cast<Code>(cell.key)};
  }
  Cell* spare = cells_.data == first_.data() ? second_.data() : first_.data();
  const Cell* sorted = radix_sort(cells_.data, spare, cells_.size);
  std::vector<Entry> entries(cells_.size);
  for (std::size_t i = 0; i < cells_.size; ++i) {
    entries[i] = {static_cast<RowId>(sorted[i].key), sorted[i].index};
  }
  return entries;
}

void Ranker::sort(std::size_t count) {
  // Beyond this, the two arrays of a sort no longer fit the second-level cache.
  constexpr std::size_t kLongColumn = 1U << 17U;
  if (count > kLongColumn) {
    sort_in_parts(count);
  } else {
    cells_ = {radix_sort(first_.data(), second_.data(), count), count};
  }
}

// A bucket sort. The cells are distributed into ranges of keys of about equal size, and each range
// is then sorted within the cache, on whichever thread is free.
void Ranker::sort_in_parts(std::size_t count) {
  // A key's part depends on its prefix: the sign, the exponent and five bits more.
  constexpr unsigned kPrefixShift = 18;
  constexpr std::size_t kPrefixes = std::size_t{1} << (32 - kPrefixShift);
  // Few enough to write to all of them at once without missing the cache.
  constexpr std::size_t kParts = 64;

  const Span<Cell> cells{first_.data(), count};
  kSortInPartsPath.mark();
  // First the number of cells with each prefix, then the part that the prefix belongs to.
  std::vector<std::uint32_t> part_of(kPrefixes);
  for (const Cell cell : cells) ++part_of[cell.key >> kPrefixShift];
  std::vector<std::size_t> starts{0};
  std::size_t total = 0;
  for (std::uint32_t& entry : part_of) {
    if (total - starts.back() > count / kParts) starts.push_back(total);
    total += std::exchange(entry, starts.size() - 1);
  }
  std::vector<std::size_t> ends = starts;
  Cell* distributed = second_.data();
  for (const Cell cell : cells) distributed[ends[part_of[cell.key >> kPrefixShift]]++] = cell;

  parallel_blocks(execution_, {starts.size(), 1}, [&](std::size_t part, std::size_t /*end*/) {
    const std::size_t size = ends[part] - starts[part];
    Cell* target = cells.data + starts[part];
    const Cell* sorted = radix_sort(distributed + starts[part], target, size);
    if (sorted != target) std::copy_n(sorted, size, target);
  });
  cells_ = cells;
}

// Replaces each key by its code, counting on from highest_.
void Ranker::rank_keys(Span<Cell> cells) {
  Code code = highest_;
  std::uint32_t previous = kMissingKey;
  for (Cell& cell : cells) {
    code += static_cast<Code>(cell.key != previous);
    previous = std::exchange(cell.key, code);
  }
  highest_ = code;
}

// The same for doubles that no float holds: cells with equal keys are sorted again, by value.
template <class Real>
void Ranker::rank_values(Span<Cell> cells, const Real* values) {
  for (Cell* run = cells.begin(); run != cells.end();) {
    const auto differs = [key = run->key](Cell cell) { return cell.key != key; };
    const std::size_t count = std::find_if(run + 1, cells.end(), differs) - run;
    if (count == 1) {
      run++->key = ++highest_;
      continue;
    }
    auto* tied = tied_.at_least(2 * count);
    for (std::size_t i = 0; i < count; ++i) {
      tied[i] = {long_key_of(values[run[i].index]), run[i].index};
    }
    tied = radix_sort(tied, tied + count, count);
    for (std::size_t i = 0; i < count; ++i) {
      highest_ += static_cast<Code>(i == 0 || tied[i].key != tied[i - 1].key);
      *run++ = {static_cast<std::uint32_t>(highest_), tied[i].index};
    }
  }
}

}  // namespace gapforest::data
