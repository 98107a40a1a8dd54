#include "analysis/proximity_row.hpp"

#include <algorithm>
#include <numeric>

#include "base/radix_sort.hpp"

namespace gapforest {

std::vector<std::uint32_t> count_trees(const Queries& queries, const Execution& execution) {
  constexpr std::size_t kBlockQueries = 4096;
  std::vector<std::uint32_t> counts(queries.size());
  parallel_blocks(execution, {counts.size(), kBlockQueries}, [&](auto begin, auto end) {
    for (std::size_t tree = 0; tree < queries.leaves.n_trees; ++tree) {
      const RowLeaves::Cell* cells = queries.leaves.of_tree(tree);
      for (std::size_t query = begin; query < end; ++query) {
        counts[query] += queries.counts(cells[queries.rows[query]]) ? 1 : 0;
      }
    }
  });
  return counts;
}

RowKernel::RowKernel(const Queries& queries, Tasks& tasks)
    : queries_(&queries),
      tasks_(&tasks),
      reached_(queries.index->n_trees()),
      sums_(queries.index->n_rows()),
      // A position is written down before it is known to be new.
      touched_(queries.index->n_rows() + 1) {}

// Nearly every read here misses the cache. Without branches, the misses overlap.
void RowKernel::find_leaves(std::size_t query) {
  const LeafIndex& index = *queries_->index;
  const RowId row = queries_->rows[query];
  std::size_t n_reached = 0;
  for (std::uint32_t tree = 0; tree < reached_.size(); ++tree) {
    const RowLeaves::Cell cell = queries_->leaves.of_tree(tree)[row];
    reached_[n_reached] = {tree, RowLeaves::leaf(cell)};
    n_reached += queries_->counts(cell) ? 1 : 0;
  }

  // The OOB kind has a divisor for each pair of rows, which is applied to the finished sums.
  const double divisor = index.kind() == ProximityKind::oob ? 1 : static_cast<double>(n_reached);
  leaves_.resize(n_reached);
  for (std::size_t i = 0; i < n_reached; ++i) {
    const TreeMembers& tree = index.tree(reached_[i].tree);
    const NodeId node = reached_[i].node;
    leaves_[i] = {tree.of(node), 1 / (divisor * tree.leaves[node].unit)};
    __builtin_prefetch(leaves_[i].members.data);
  }
  tasks_->checkpoint(reached_.size());
}

Span<const RowId> RowKernel::add_leaves() {
  double* sums = sums_.data();
  RowId* touched = touched_.data();
  std::size_t n_touched = 0;
  for (const auto [members, scale] : leaves_) {
    for (const Member member : members) {
      const double before = sums[member.position];
      sums[member.position] = before + (member.weight * scale);
      touched[n_touched] = member.position;
      n_touched += before > 0 ? 0 : 1;
    }
    tasks_->checkpoint(members.size);
  }
  return {touched, n_touched};
}

double RowKernel::n_shared_trees(RowId own, RowId other) const {
  const auto theirs = queries_->index->out_of_bag_trees(other);
  // A new row shares every tree that the other row is out of.
  const auto ours = queries_->index->out_of_bag_trees(own < 0 ? other : own);
  int count = 0;
  for (std::size_t word = 0; word < ours.size; ++word) {
    count += __builtin_popcountll(ours[word] & theirs[word]);
  }
  return count;
}

std::size_t RowKernel::count_entries(std::size_t query, std::size_t limit) {
  find_leaves(query);
  const auto fills_row = [&](const ScaledLeaf& leaf) { return leaf.members.size >= limit; };
  if (std::any_of(leaves_.begin(), leaves_.end(), fills_row)) return limit;
  const Span<const RowId> touched = add_leaves();
  for (const RowId position : touched) sums_[position] = 0;
  return std::min(touched.size, limit);
}

std::size_t RowKernel::count_visits(std::size_t query) {
  find_leaves(query);
  std::size_t visits = 0;
  for (const ScaledLeaf& leaf : leaves_) visits += leaf.members.size;
  return visits;
}

double estimate_total(const Queries& queries, const Execution& execution,
                      const std::function<std::size_t(RowKernel&, std::size_t)>& measure) {
  // Good to about a tenth, and done in a second even if every leaf holds a million rows.
  constexpr std::size_t kSamples = 100;
  std::vector<double> samples(std::min(kSamples, queries.size()));
  const auto spacing = static_cast<double>(queries.size()) / static_cast<double>(samples.size());
  parallel_for(execution.quiet(), samples.size(), [&](Tasks& tasks) {
    RowKernel kernel(queries, tasks);
    while (const auto sample = tasks.next()) {
      const std::size_t query = *sample * queries.size() / samples.size();
      samples[*sample] = spacing * static_cast<double>(measure(kernel, query));
    }
  });
  return std::accumulate(samples.begin(), samples.end(), 0.0);
}

void require_feasible(const Queries& queries, const Execution& execution) {
  // About ten minutes.
  constexpr double kVisitsPerThread = 5e11;
  const double limit = kVisitsPerThread * static_cast<double>(execution.threads);
  const std::size_t most_per_query = queries.index->n_trees() * queries.index->n_rows();
  if (static_cast<double>(queries.size()) * static_cast<double>(most_per_query) <= limit) return;
  if (estimate_total(queries, execution, &RowKernel::count_visits) <= limit) return;
  throw TooLarge(
      "The leaves hold so many rows that nearly every pair of rows would have to be compared. "
      "Use proximity_operator, whose cost does not depend on the size of the leaves; or query "
      "fewer rows at a time (rows= or X, with top_k); or grow deeper trees.");
}

std::vector<RowId> order_by_locality(const Queries& queries) {
  const std::size_t size = queries.size();
  const Buffer<Keyed<std::uint32_t>> items(2 * size);
  for (std::size_t query = 0; query < size; ++query) {
    const NodeId leaf = RowLeaves::leaf(queries.leaves.of_tree(0)[queries.rows[query]]);
    const std::uint32_t key = queries.are_training_rows ? queries.position(query)
                                                        : queries.index->rank_in_first_tree(leaf);
    items[query] = {key, static_cast<RowId>(query)};
  }
  const auto* sorted = radix_sort(items.data(), items.data() + size, size);
  std::vector<RowId> order(size);
  for (std::size_t i = 0; i < size; ++i) order[i] = sorted[i].index;
  return order;
}

}  // namespace gapforest
