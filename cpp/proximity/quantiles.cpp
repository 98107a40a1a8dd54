// The quantile at probability p is the least target y with F(y) >= p, where F(y) is the total
// proximity of the training rows with a target of at most y.
//
// Targets are replaced by their ranks. A large leaf is sorted by rank once for all queries, with
// the prefix sums of its weights; the rest of a query's row is sorted for that query alone. F at
// any rank is then one binary search in each list, so the quantiles are found by bisecting the
// ranks, without reading the large leaves through.
#include "proximity/quantiles.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/code_path.hpp"
#include "base/progress.hpp"
#include "base/radix_sort.hpp"
#include "base/search.hpp"
#include "proximity/query_loop.hpp"

namespace gapforest::proximity {
namespace {

const CodePath kBisectionPath("proximity.quantiles.bisection");

using Rank = std::uint32_t;

// One output's distinct values, rising, and by position the rank of its target among them.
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

// Weighted targets by rising rank. weight_before[i] is the total of the first i weights.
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
      sorted[leaf.large_id].assign({positions.data(), weights.data(), weights.size()}, targets,
                                   scratch);
    }
  });
  return sorted;
}

// One thread's search for the ranks at which F reaches the wanted probabilities.
class RankFinder {
 public:
  RankFinder(const RankedTargets& targets, const std::vector<SortedTargets>& sorted_leaves,
             const std::vector<double>& wanted)
      : targets_(&targets),
        sorted_leaves_(&sorted_leaves),
        wanted_(&wanted),
        found_(wanted.size()) {}

  // One rank for each probability, for the query on which the accumulator has been started.
  const std::vector<Rank>& find(RowAccumulator& accumulator) {
    lists_.clear();
    accumulator.take_large_leaves([&](const ScaledLeaf& leaf) {
      if (sorted_leaves_->empty() || (*sorted_leaves_)[leaf.large_id].ranks.empty()) return false;
      add_list((*sorted_leaves_)[leaf.large_id], leaf.scale);
      return true;
    });
    rest_.assign(accumulator.entries(), *targets_, scratch_);
    if (lists_.empty()) {
      scan_rest();
      return found_;
    }
    kBisectionPath.mark();
    if (!rest_.ranks.empty()) add_list(rest_, 1);

    // `cuts_` is a stack with an index into each list for each frame: two frames for the ends of
    // the lists, and one for each halving of the ranks.
    constexpr std::size_t kMaxFrames = 2 + 32;
    const std::size_t n_lists = lists_.size();
    cuts_.resize(kMaxFrames * n_lists);
    Rank lowest = lists_[0].ranks[0];
    Rank highest = lowest;
    for (std::size_t i = 0; i < n_lists; ++i) {
      cuts_[i] = 0;
      cuts_[n_lists + i] = lists_[i].size;
      lowest = std::min(lowest, lists_[i].ranks[0]);
      highest = std::max(highest, lists_[i].ranks[lists_[i].size - 1]);
    }
    bisect({lowest, highest, 0, found_.size(), cuts_.data(), &cuts_[n_lists]}, &cuts_[2 * n_lists]);
    accumulator.count_work(found_.size() * cuts_.size());
    return found_;
  }

 private:
  struct List {
    const Rank* ranks;
    const double* weight_before;
    std::uint32_t size;
    double scale;
  };

  // The quantiles first_quantile .. end_quantile - 1 are known to lie at ranks from `lowest` to
  // `highest`. List i holds those ranks at begins[i] .. ends[i] - 1.
  struct Window {
    Rank lowest;
    Rank highest;
    std::size_t first_quantile;
    std::size_t end_quantile;
    const std::uint32_t* begins;
    const std::uint32_t* ends;
  };

  void add_list(const SortedTargets& sorted, double scale) {
    const auto size = static_cast<std::uint32_t>(sorted.ranks.size());
    lists_.push_back({sorted.ranks.data(), sorted.weight_before.data(), size, scale});
  }

  // With no large leaf, one pass over the row finds all the quantiles.
  void scan_rest() {
    std::size_t last = 0;
    for (std::size_t quantile = 0; quantile < found_.size(); ++quantile) {
      const double wanted = (*wanted_)[quantile];
      while (rest_.weight_before[last + 1] < wanted && last + 1 < rest_.ranks.size()) ++last;
      found_[quantile] = rest_.ranks[last];
    }
  }

  // NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than a rank has bits.
  void bisect(const Window& window, std::uint32_t* cuts) {
    const auto [lowest, highest, first_quantile, end_quantile, begins, ends] = window;
    if (first_quantile == end_quantile) return;
    if (lowest == highest) {
      std::fill(found_.data() + first_quantile, found_.data() + end_quantile, lowest);
      return;
    }
    const Rank middle = lowest + ((highest - lowest) / 2);
    double reached = 0;
    for (std::size_t i = 0; i < lists_.size(); ++i) {
      const List& list = lists_[i];
      const Rank* ranks = list.ranks + begins[i];
      cuts[i] = begins[i] + partition_point(ends[i] - begins[i],
                                            [&](std::uint32_t k) { return ranks[k] <= middle; });
      reached += list.scale * list.weight_before[cuts[i]];
    }
    const double* wanted = wanted_->data();
    const std::size_t first_above =
        std::upper_bound(wanted + first_quantile, wanted + end_quantile, reached) - wanted;
    bisect({lowest, middle, first_quantile, first_above, begins, cuts}, cuts + lists_.size());
    bisect({middle + 1, highest, first_above, end_quantile, cuts, ends}, cuts + lists_.size());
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
                                       Span<const double> probabilities,
                                       const Execution& execution) {
  // A total that equals the probability, such as five tenths, must reach it despite rounding.
  constexpr double kRounding = 1e-12;
  // Bisecting a leaf for one quantile costs as much as adding this many members to a row.
  constexpr std::size_t kMembersPerQuantile = 100;
  // Sorting a leaf costs as much as adding it for this many queries.
  constexpr std::size_t kMinQueries = 8;
  const LeafIndex& index = *queries.index;
  require(index.kind() == ProximityKind::gap && targets.n_rows == index.n_rows(),
          "Quantiles need RF-GAP weights and the training targets.");
  std::vector<double> wanted;
  for (const double probability : probabilities) {
    wanted.push_back(probability < 1 ? probability * (1 - kRounding) : kInfinity);
  }
  const auto frequent =
      frequent_leaves(queries, kMembersPerQuantile * probabilities.size, kMinQueries, execution);

  const std::size_t n_outputs = targets.outputs.count();
  const double share = 1 / static_cast<double>(n_outputs);
  std::vector<double> quantiles(queries.size() * probabilities.size * n_outputs, kNaN);
  for (std::size_t output = 0; output < n_outputs; ++output) {
    const RankedTargets ranked(index, targets, output);
    const auto sorted_leaves = sort_leaves(index, frequent, ranked, execution.quiet());
    const double start = static_cast<double>(output) * share;
    for_each_query(queries, part_of(execution, start, start + share), [&] {
      return [&, finder = RankFinder(ranked, sorted_leaves, wanted)](RowAccumulator& accumulator,
                                                                     std::size_t query) mutable {
        if (accumulator.find_leaves(query).empty()) return;
        const std::vector<Rank>& ranks = finder.find(accumulator);
        for (std::size_t quantile = 0; quantile < ranks.size(); ++quantile) {
          quantiles[(((query * probabilities.size) + quantile) * n_outputs) + output] =
              ranked.values[ranks[quantile]];
        }
      };
    });
  }
  return quantiles;
}

}  // namespace gapforest::proximity
