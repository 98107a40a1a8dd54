// The rows whose proximities to the training rows are wanted, and loops over their leaves.
#pragma once

#include <cstdint>
#include <vector>

#include "proximity/leaf_index.hpp"

namespace gapforest::proximity {

// Query q is column rows[q] of `leaves`, which must be valid for the index's forest. A new row is
// out of every bag; but for having no position, it is treated like a training row.
struct Queries {
  const LeafIndex* index = nullptr;
  model::RowLeaves leaves;
  std::vector<RowId> rows;
  bool are_training_rows = false;

  [[nodiscard]] std::size_t size() const { return rows.size(); }

  // The query's own position, or -1 for a new row.
  [[nodiscard]] RowId position(std::size_t query) const {
    return are_training_rows ? index->position_of(rows[query]) : -1;
  }

  // Whether the tree that `cell` is from takes part in the query's proximities.
  [[nodiscard]] bool counts(model::RowLeaves::Cell cell) const {
    return index->kind() == ProximityKind::original || !model::RowLeaves::in_bag(cell);
  }

  // Calls use(query, node) for the queries begin .. end - 1. Those that the tree takes no part in
  // get the node after its last, which is faster than a branch that cannot be predicted.
  template <class Use>
  void for_each_leaf(std::size_t tree, std::size_t begin, std::size_t end, Use use) const {
    const model::RowLeaves::Cell* cells = leaves.of_tree(tree);
    const auto spare = static_cast<NodeId>(index->tree(tree).n_nodes());
    for (std::size_t query = begin; query < end; ++query) {
      const model::RowLeaves::Cell cell = cells[rows[query]];
      use(query, std::max(model::RowLeaves::leaf(cell), spare * NodeId{!counts(cell)}));
    }
  }
};

// By query, the number of trees that take part.
std::vector<std::uint32_t> count_trees(const Queries& queries, const Execution& execution);

// The large leaves of at least `fewest_members` that at least `fewest_queries` queries reach.
std::vector<const Leaf*> busy_leaves(const Queries& queries, std::size_t fewest_members,
                                     std::size_t fewest_queries, const Execution& execution);

// The queries in an order where each reaches much the same leaves as the one before.
std::vector<RowId> order_by_locality(const Queries& queries);

// Calls make_adder() once on each thread, then adder(tree, sums) for each tree, and returns the
// `size` totals. Each stripe of trees has its own sums, which are then added in order, so the
// result does not depend on the threads.
template <class MakeAdder>
std::vector<double> sum_over_trees(const LeafIndex& index, std::size_t size,
                                   const Execution& execution, MakeAdder make_adder) {
  // The most threads that can be used; each stripe costs one vector of memory.
  constexpr std::size_t kStripes = 16;
  const Blocks stripes{index.n_trees(), divide_up(index.n_trees(), kStripes)};
  std::vector<std::vector<double>> sums(stripes.count());
  parallel_for(execution, stripes.count(), [&](Tasks& tasks) {
    auto&& adder = make_adder(tasks);
    while (const auto stripe = tasks.next()) {
      sums[*stripe].resize(size);
      for (std::size_t tree = stripes.begin(*stripe); tree < stripes.end(*stripe); ++tree) {
        adder(tree, sums[*stripe].data());
        tasks.checkpoint(size + index.n_rows());
      }
    }
  });
  for (std::size_t stripe = 1; stripe < sums.size(); ++stripe) {
    for (std::size_t i = 0; i < size; ++i) sums[0][i] += sums[stripe][i];
  }
  return std::move(sums[0]);
}

// The same execution, for a loop that makes up the progress from `start` to `stop`.
Execution part_of(const Execution& execution, double start, double stop);

}  // namespace gapforest::proximity
