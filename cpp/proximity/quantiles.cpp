// A large leaf's targets are sorted once for all queries, and the rest of a row for each. The
// quantiles of these sorted lists together are found by bisection, without reading them through.
#include "proximity/quantiles.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/radix_sort.hpp"
#include "proximity/row.hpp"

namespace gapforest::proximity {
namespace {

using Rank = std::uint32_t;

// One output's targets as ranks, which sort faster than their values.
struct RankedTargets {
  RankedTargets(const LeafIndex& index, const Targets& targets, std::size_t output)
      : rank_at(index.n_rows()) {
    std::vector<std::pair<double, RowId>> items(index.n_rows());
    for (std::size_t row = 0; row < items.size(); ++row) {
      items[row] = {targets.value(row, output), index.position_of(row)};
    }
    std::sort(items.begin(), items.end());
    for (const auto& [value, position] : items) {
      if (values.empty() || value != values.back()) values.push_back(value);
      rank_at[position] = static_cast<Rank>(values.size() - 1);
    }
  }

  std::vector<Rank> rank_at;
  std::vector<double> values;
};

// Rising ranks, and the total weight before each and after the last.
struct SortedTargets {
  void assign(RowEntries entries, const RankedTargets& targets, Buffer<Keyed<Rank>>& scratch) {
    Keyed<Rank>* items = scratch.at_least(2 * entries.size);
    for (std::size_t i = 0; i < entries.size; ++i) {
      items[i] = {targets.rank_at[entries.positions[i]], static_cast<std::int32_t>(i)};
    }
    items = radix_sort(items, items + entries.size, entries.size);
    ranks.resize(entries.size);
    weight_before.resize(entries.size + 1);
    double total = 0;
    for (std::size_t i = 0; i < entries.size; ++i) {
      ranks[i] = items[i].key;
      weight_before[i + 1] = total += entries.values[items[i].index];
    }
  }

  std::vector<Rank> ranks;
  std::vector<double> weight_before;
};

// By large leaf; empty for those that are not among `leaves`.
std::vector<SortedTargets> sort_leaves(const LeafIndex& index,
                                       const std::vector<const Leaf*>& leaves,
                                       const RankedTargets& targets, const Execution& execution) {
  std::vector<SortedTargets> sorted(leaves.empty() ? 0 : index.large_leaves().size());
  parallel_for(execution, leaves.size(), [&](Tasks& tasks) {
    std::vector<RowId> positions;
    std::vector<double> weights;
    Buffer<Keyed<Rank>> scratch;
    while (const auto number = tasks.next()) {
      const Leaf& leaf = *leaves[*number];
      positions.clear();
      weights.clear();
      leaf.for_each_member([&](RowId position, float weight) {
        positions.push_back(position);
        weights.push_back(weight);
      });
      sorted[leaf.large].assign({positions.data(), weights.data(), weights.size()}, targets,
                                scratch);
    }
  });
  return sorted;
}

// The number of `ranks` that are at most `limit`, without branches that cannot be predicted.
std::uint32_t count_up_to(const Rank* ranks, std::uint32_t size, Rank limit) {
  if (size == 0) return 0;
  std::uint32_t first = 0;
  for (; size > 1; size -= size / 2) first += ranks[first + (size / 2)] <= limit ? size / 2 : 0;
  return first + (ranks[first] <= limit ? 1 : 0);
}

// One thread's search for the ranks at which a query's cumulative weight reaches the levels.
class RankFinder {
 public:
  RankFinder(const RankedTargets& targets, const std::vector<SortedTargets>& sorted_leaves,
             const std::vector<double>& wanted)
      : targets_(&targets),
        sorted_leaves_(&sorted_leaves),
        wanted_(&wanted),
        found_(wanted.size()) {}

  // By level; for the query that the kernel has found leaves for.
  const std::vector<Rank>& find(RowKernel& kernel) {
    lists_.clear();
    kernel.set_aside([&](const ScaledLeaf& leaf) {
      if (sorted_leaves_->empty() || (*sorted_leaves_)[leaf.large].ranks.empty()) return false;
      add_list((*sorted_leaves_)[leaf.large], leaf.scale);
      return true;
    });
    rest_.assign(kernel.entries(), *targets_, scratch_);
    if (lists_.empty()) {
      scan_rest();
      return found_;
    }
    if (!rest_.ranks.empty()) add_list(rest_, 1);

    // Each halving of the ranks has its own cuts, after the lists' two ends.
    constexpr std::size_t kMostCuts = 2 + 32;
    const std::size_t n_lists = lists_.size();
    cuts_.resize(kMostCuts * n_lists);
    Rank lowest = lists_[0].ranks[0];
    Rank highest = lowest;
    for (std::size_t i = 0; i < n_lists; ++i) {
      cuts_[i] = 0;
      cuts_[n_lists + i] = lists_[i].size;
      lowest = std::min(lowest, lists_[i].ranks[0]);
      highest = std::max(highest, lists_[i].ranks[lists_[i].size - 1]);
    }
    bisect({lowest, highest, 0, found_.size(), cuts_.data(), &cuts_[n_lists]}, &cuts_[2 * n_lists]);
    kernel.charge(found_.size() * cuts_.size());
    return found_;
  }

 private:
  struct List {
    const Rank* ranks;
    const double* weight_before;
    std::uint32_t size;
    double scale;
  };

  // The levels first_level .. end_level - 1 are reached at ranks from `lowest` to `highest`, which
  // list i holds at the places begins[i] .. ends[i] - 1.
  struct Window {
    Rank lowest;
    Rank highest;
    std::size_t first_level;
    std::size_t end_level;
    const std::uint32_t* begins;
    const std::uint32_t* ends;
  };

  void add_list(const SortedTargets& sorted, double scale) {
    const auto size = static_cast<std::uint32_t>(sorted.ranks.size());
    lists_.push_back({sorted.ranks.data(), sorted.weight_before.data(), size, scale});
  }

  void scan_rest() {
    std::size_t last = 0;
    for (std::size_t level = 0; level < found_.size(); ++level) {
      const double wanted = (*wanted_)[level];
      while (rest_.weight_before[last + 1] < wanted && last + 1 < rest_.ranks.size()) ++last;
      found_[level] = rest_.ranks[last];
    }
  }

  // NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than a rank has bits.
  void bisect(const Window& window, std::uint32_t* cuts) {
    const auto [lowest, highest, first_level, end_level, begins, ends] = window;
    if (first_level == end_level) return;
    if (lowest == highest) {
      std::fill(found_.data() + first_level, found_.data() + end_level, lowest);
      return;
    }
    const Rank middle = lowest + ((highest - lowest) / 2);
    double reached = 0;
    for (std::size_t i = 0; i < lists_.size(); ++i) {
      const List& list = lists_[i];
      cuts[i] = begins[i] + count_up_to(list.ranks + begins[i], ends[i] - begins[i], middle);
      reached += list.scale * list.weight_before[cuts[i]];
    }
    const double* wanted = wanted_->data();
    const std::size_t first_above =
        std::upper_bound(wanted + first_level, wanted + end_level, reached) - wanted;
    bisect({lowest, middle, first_level, first_above, begins, cuts}, cuts + lists_.size());
    bisect({middle + 1, highest, first_above, end_level, cuts, ends}, cuts + lists_.size());
  }

  const RankedTargets* targets_;
  const std::vector<SortedTargets>* sorted_leaves_;
  const std::vector<double>* wanted_;
  SortedTargets rest_;
  Buffer<Keyed<Rank>> scratch_;
  std::vector<List> lists_;
  std::vector<std::uint32_t> cuts_;
  std::vector<Rank> found_;
};

}  // namespace

std::vector<double> weighted_quantiles(const Queries& queries, const Targets& targets,
                                       Span<const double> levels, const Execution& execution) {
  // A weight that equals the level, such as five tenths, must reach it despite rounding.
  constexpr double kRounding = 1e-12;
  // Bisecting a leaf for one level costs as much as adding this many members to a row.
  constexpr std::size_t kMembersPerLevel = 100;
  // Sorting a leaf costs as much as adding it for this many queries.
  constexpr std::size_t kFewestQueries = 8;
  const LeafIndex& index = *queries.index;
  require(index.kind() == ProximityKind::gap && targets.n_rows == index.n_rows(),
          "Quantiles need RF-GAP weights and the training targets.");
  std::vector<double> wanted;
  for (const double level : levels)
    wanted.push_back(level < 1 ? level * (1 - kRounding) : kInfinity);
  const auto busy = busy_leaves(queries, kMembersPerLevel * levels.size, kFewestQueries, execution);

  const std::size_t n_outputs = targets.outputs.count();
  const double share = 1 / static_cast<double>(n_outputs);
  std::vector<double> quantiles(queries.size() * levels.size * n_outputs, kNaN);
  for (std::size_t output = 0; output < n_outputs; ++output) {
    const RankedTargets ranked(index, targets, output);
    const auto sorted_leaves = sort_leaves(index, busy, ranked, execution.quiet());
    const double start = static_cast<double>(output) * share;
    for_each_query(queries, part_of(execution, start, start + share), [&] {
      return [&, finder = RankFinder(ranked, sorted_leaves, wanted)](RowKernel& kernel,
                                                                     std::size_t query) mutable {
        if (kernel.find_leaves(query).empty()) return;
        const std::vector<Rank>& ranks = finder.find(kernel);
        for (std::size_t level = 0; level < ranks.size(); ++level) {
          quantiles[(((query * levels.size) + level) * n_outputs) + output] =
              ranked.values[ranks[level]];
        }
      };
    });
  }
  return quantiles;
}

}  // namespace gapforest::proximity
