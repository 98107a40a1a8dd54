// The one kernel that computes a row of proximities, and the loop that runs it over many queries.
//
//   query  a row whose proximities to the training rows are wanted
//   visit  adding one member of one of a query's leaves; the unit of work
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "analysis/leaf_index.hpp"

namespace gapforest {

// Query q is column rows[q] of `leaves`, which must be valid for the index's forest. A new row is
// out of every bag; but for having no position, it is treated like a training row.
struct Queries {
  const LeafIndex* index = nullptr;
  RowLeaves leaves;
  std::vector<RowId> rows;
  bool are_training_rows = false;

  [[nodiscard]] std::size_t size() const { return rows.size(); }

  // The query's own position, or -1 for a new row.
  [[nodiscard]] RowId position(std::size_t query) const {
    return are_training_rows ? index->position_of(rows[query]) : -1;
  }

  // Whether the tree that `cell` is from takes part in the query's proximities.
  [[nodiscard]] bool counts(RowLeaves::Cell cell) const {
    return index->kind() == ProximityKind::original || !RowLeaves::in_bag(cell);
  }
};

// By query, the number of trees that take part.
std::vector<std::uint32_t> count_trees(const Queries& queries, const Execution& execution);

// One thread's scratch space. Sums run over the trees in order, whatever the threads.
class RowKernel {
 public:
  RowKernel(const Queries& queries, Tasks& tasks);

  // Calls use(position, proximity) for the positive proximities of `query`, in an order that
  // depends on the query alone. Returns false if no tree takes part.
  template <class Use>
  bool for_each_entry(std::size_t query, Use use) {
    find_leaves(query);
    const Span<const RowId> touched = add_leaves();
    double* sums = sums_.data();
    if (queries_->index->kind() == ProximityKind::oob) {
      const RowId own = queries_->position(query);
      for (const RowId position : touched) {
        use(position, std::exchange(sums[position], 0) / n_shared_trees(own, position));
      }
    } else {
      for (const RowId position : touched) use(position, std::exchange(sums[position], 0));
    }
    return !leaves_.empty();
  }

  // The number of positive proximities, or `limit` if that is less.
  std::size_t count_entries(std::size_t query, std::size_t limit);
  std::size_t count_visits(std::size_t query);

 private:
  struct Reached {
    std::uint32_t tree;
    NodeId node;
  };

  struct ScaledLeaf {
    Span<const Member> members;
    double scale;
  };

  void find_leaves(std::size_t query);
  Span<const RowId> add_leaves();
  [[nodiscard]] double n_shared_trees(RowId own, RowId other) const;

  const Queries* queries_;
  Tasks* tasks_;
  std::vector<Reached> reached_;
  std::vector<ScaledLeaf> leaves_;
  // By position; all zero between queries.
  std::vector<double> sums_;
  Buffer<RowId> touched_;
};

// The mean of measure(kernel, query) over a few evenly spaced queries, times the number of queries.
double estimate_total(const Queries& queries, const Execution& execution,
                      const std::function<std::size_t(RowKernel&, std::size_t)>& measure);

// Throws TooLarge if the leaves are so large that visiting them all would seem to hang.
void require_feasible(const Queries& queries, const Execution& execution);

// The queries in an order where each reaches much the same leaves as the one before.
std::vector<RowId> order_by_locality(const Queries& queries);

// Calls make_visitor() once on each thread, then visitor(kernel, query) for each query.
template <class MakeVisitor>
void for_each_query(const Queries& queries, const Execution& execution, MakeVisitor make_visitor) {
  // Long enough to reuse the leaves in the cache, and to be worth a thread.
  constexpr std::size_t kBlockQueries = 128;
  require_feasible(queries, execution);
  const std::vector<RowId> order = order_by_locality(queries);
  const Blocks blocks{order.size(), kBlockQueries};
  parallel_for(execution, blocks.count(), [&](Tasks& tasks) {
    RowKernel kernel(queries, tasks);
    auto&& visitor = make_visitor();
    while (const auto block = tasks.next()) {
      for (std::size_t i = blocks.begin(*block); i < blocks.end(*block); ++i) {
        visitor(kernel, static_cast<std::size_t>(order[i]));
      }
    }
  });
}

}  // namespace gapforest
