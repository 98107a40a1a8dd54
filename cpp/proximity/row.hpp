// The one kernel that computes a row of proximities, and the loop that runs it over many queries.
// A row is the sum of a query's leaves. Its users take out the large leaves that they have a
// shortcut for, and leave the rest to the kernel.
//
//   work  items added, and entries read: each about a nanosecond or two
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "proximity/queries.hpp"

namespace gapforest::proximity {

// A member adds its weight times `scale` to the row.
struct ScaledLeaf : Leaf {
  double scale = 0;
};

// Positive proximities, in an order that depends on the query alone.
struct RowEntries {
  const RowId* positions;
  const double* values;
  std::size_t size;
};

// The same as the user sees them: by row, and positive as floats.
struct RowWeights {
  const RowId* rows;
  const float* weights;
  std::size_t size;
};

// One thread's scratch space. Sums run over the trees in order, whatever the threads.
class RowKernel {
 public:
  RowKernel(const Queries& queries, Tasks& tasks);

  // Turns to a query. It has no proximities if no leaf with members takes part.
  const std::vector<ScaledLeaf>& find_leaves(std::size_t query);
  // Names the query that comes next, so that its cells can be fetched during this one's work.
  void expect(std::size_t query) { expected_row_ = queries_->rows[query]; }
  // Whether any tree takes part in the query's proximities.
  [[nodiscard]] bool has_trees() const { return n_reached_ > 0; }
  // What the sum over the query's trees is divided by; it is part of each scale.
  [[nodiscard]] double divisor() const { return divisor_; }

  // Leaves out of the row those large leaves for which take(leaf) returns true.
  template <class Take>
  void set_aside(Take take) {
    std::size_t n_kept = 0;
    for (const ScaledLeaf& leaf : leaves_) {
      if (leaf.large < 0 || !take(leaf)) leaves_[n_kept++] = leaf;
    }
    leaves_.resize(n_kept);
  }

  // The row, which stays valid until the next is computed. Each call uses up the leaves.
  RowEntries entries();
  RowWeights weights();
  // The sum of the squares of the row's entries within `stretch`.
  double sum_squares(Stretch stretch);

  // Leaves the row in `sums` until `clear` is called, and raises peaks[tile] to the largest sum in
  // each tile. Returns a stretch that holds all entries.
  Stretch spread(double* peaks);
  void clear();

  // By position, in whole tiles. Whoever changes a tile leaves it zero.
  [[nodiscard]] double* sums() const { return sums_.data(); }
  [[nodiscard]] const ProximityKernels& kernels() const { return *kernels_; }

  void charge(std::size_t work) {
    work_ += work;
    tasks_->checkpoint(work);
  }
  [[nodiscard]] std::size_t work() const { return work_; }

 private:
  struct Reached {
    std::uint32_t tree;
    NodeId node;
  };

  const Line* list_lines(std::size_t n_items);
  void add_leaves();
  void choose_sweeps();
  template <class Use>
  void visit_leaves(Use use);

  const Queries* queries_;
  Tasks* tasks_;
  const ProximityKernels* kernels_;
  std::size_t work_ = 0;
  std::size_t query_ = 0;
  double divisor_ = 0;
  RowId expected_row_ = -1;
  std::vector<model::RowLeaves::Cell> cells_;
  std::vector<Reached> reached_;
  std::size_t n_reached_ = 0;
  std::vector<ScaledLeaf> leaves_;
  std::vector<Stretch> sweeps_;
  Buffer<Addend> addends_;
  Buffer<Line> lines_;
  // For the OOB kind: the trees that a new row is out of, which are all.
  std::vector<std::uint64_t> all_trees_;
  Buffer<double> sums_;
  Buffer<RowId> positions_;
  Buffer<double> values_;
  Buffer<float> weights_;
};

// Calls make_measure() once on each thread, and returns the total of measure(kernel, query) over
// all queries as `n_samples` evenly spaced ones predict it.
template <class MakeMeasure>
double estimate_total(const Queries& queries, std::size_t n_samples, const Execution& execution,
                      MakeMeasure make_measure) {
  std::vector<std::size_t> samples(std::min(n_samples, queries.size()));
  if (samples.empty()) return 0;
  parallel_for(execution.quiet(), samples.size(), [&](Tasks& tasks) {
    RowKernel kernel(queries, tasks);
    auto&& measure = make_measure();
    while (const auto sample = tasks.next()) {
      samples[*sample] = measure(kernel, *sample * queries.size() / samples.size());
    }
  });
  return std::accumulate(samples.begin(), samples.end(), 0.0) *
         static_cast<double>(queries.size()) / static_cast<double>(samples.size());
}

// Throws TooLarge if the leaves are so large that visiting all queries would seem to hang. It finds
// out by visiting a few. The message gives no remedy, which depends on the method that was called.
template <class MakeVisitor>
void require_feasible(const Queries& queries, const Execution& execution,
                      MakeVisitor make_visitor) {
  // About ten minutes.
  constexpr double kWorkPerThread = 3e11;
  // Good to about a tenth, and done in seconds even if every leaf holds a million rows.
  constexpr std::size_t kSamples = 100;
  const double limit = kWorkPerThread * static_cast<double>(execution.threads);
  const std::size_t most_per_query = queries.index->n_trees() * queries.index->n_rows();
  if (static_cast<double>(queries.size()) * static_cast<double>(most_per_query) <= limit) return;
  const double work = estimate_total(queries, kSamples, execution, [&] {
    return [visitor = make_visitor()](RowKernel& kernel, std::size_t query) mutable {
      const std::size_t before = kernel.work();
      visitor(kernel, query);
      return kernel.work() - before;
    };
  });
  if (work <= limit) return;
  throw TooLarge(
      "The leaves hold so many rows that nearly every pair of rows would have to be compared.");
}

// Calls make_visitor() once on each thread, then visitor(kernel, query) for each query, and for a
// few of them twice.
template <class MakeVisitor>
void for_each_query(const Queries& queries, const Execution& execution, MakeVisitor make_visitor) {
  // Long enough to reuse the leaves in the cache, and to be worth a thread.
  constexpr std::size_t kBlockQueries = 128;
  require_feasible(queries, execution, make_visitor);
  const std::vector<RowId> order = order_by_locality(queries);
  const Blocks blocks{order.size(), kBlockQueries};
  parallel_for(execution, blocks.count(), [&](Tasks& tasks) {
    RowKernel kernel(queries, tasks);
    auto&& visitor = make_visitor();
    while (const auto block = tasks.next()) {
      for (std::size_t i = blocks.begin(*block); i < blocks.end(*block); ++i) {
        if (i + 1 < order.size()) kernel.expect(order[i + 1]);
        visitor(kernel, static_cast<std::size_t>(order[i]));
      }
    }
  });
}

}  // namespace gapforest::proximity
