// Parallel loops over queries, with a RowAccumulator on each thread. Each takes a factory, which it
// calls once on each thread for a function of (accumulator, query) with scratch space of its own.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "proximity/row.hpp"

namespace gapforest::proximity {

// Estimates the total of `measure` over all queries from `n_samples` evenly spaced ones.
template <class MakeMeasure>
double estimate_total(const Queries& queries, std::size_t n_samples, const Execution& execution,
                      MakeMeasure make_measure) {
  std::vector<std::size_t> samples(std::min(n_samples, queries.size()));
  if (samples.empty()) return 0;
  parallel_for(execution.quiet(), samples.size(), [&](Tasks& tasks) {
    RowAccumulator accumulator(queries, tasks);
    auto&& measure = make_measure();
    while (const auto sample = tasks.next()) {
      samples[*sample] = measure(accumulator, *sample * queries.size() / samples.size());
    }
  });
  return std::accumulate(samples.begin(), samples.end(), 0.0) *
         static_cast<double>(queries.size()) / static_cast<double>(samples.size());
}

// Throws TooLarge if visiting all queries would seem to hang, going by the work of visiting a few.
// The caller adds the remedy to the message, since it depends on the method.
template <class MakeVisitor>
void require_feasible(const Queries& queries, const Execution& execution,
                      MakeVisitor make_visitor) {
  // About ten minutes.
  constexpr double kWorkPerThread = 3e11;
  // Enough for an error of about a tenth, and done in seconds even with a million rows a leaf.
  constexpr std::size_t kSamples = 100;
  const double limit = kWorkPerThread * static_cast<double>(execution.threads);
  const std::size_t most_per_query = queries.index->n_trees() * queries.index->n_rows();
  if (static_cast<double>(queries.size()) * static_cast<double>(most_per_query) <= limit) return;
  const double work = estimate_total(queries, kSamples, execution, [&] {
    return [visitor = make_visitor()](RowAccumulator& accumulator, std::size_t query) mutable {
      const std::size_t before = accumulator.work();
      visitor(accumulator, query);
      return accumulator.work() - before;
    };
  });
  if (work <= limit) return;
  throw TooLarge(
      "The leaves hold so many rows that nearly every pair of rows would have to be compared.");
}

// Visits each query, in order of locality. The check of feasibility may visit some twice, so a
// visit must be idempotent.
template <class MakeVisitor>
void for_each_query(const Queries& queries, const Execution& execution, MakeVisitor make_visitor) {
  // Long enough to reuse the leaves in the cache, and to be worth a thread.
  constexpr std::size_t kBlockQueries = 128;
  require_feasible(queries, execution, make_visitor);
  const std::vector<RowId> order = order_by_locality(queries);
  const Blocks blocks{order.size(), kBlockQueries};
  parallel_for(execution, blocks.count(), [&](Tasks& tasks) {
    RowAccumulator accumulator(queries, tasks);
    auto&& visitor = make_visitor();
    while (const auto block = tasks.next()) {
      for (std::size_t i = blocks.begin(*block); i < blocks.end(*block); ++i) {
        if (i + 1 < order.size()) accumulator.set_next(order[i + 1]);
        visitor(accumulator, static_cast<std::size_t>(order[i]));
      }
    }
  });
}

}  // namespace gapforest::proximity
