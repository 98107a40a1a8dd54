// The rows whose proximities to the training rows are wanted, and loops over their leaves.
#pragma once

#include <cstdint>
#include <vector>

#include "proximity/leaf_index.hpp"

namespace gapforest::proximity {

// Query q is column rows[q] of `leaves`, which must be valid for the index's forest. A new row is
// treated like a training row that is out of every bag and has no position.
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

  // Whether the tree that `cell` belongs to is one of the query's trees.
  [[nodiscard]] bool uses_tree(model::RowLeaves::Cell cell) const {
    return index->kind() == ProximityKind::original || !model::RowLeaves::in_bag(cell);
  }

  // Calls use(query, node) for the queries begin .. end - 1. If this is not one of a query's trees,
  // `node` is the spare one past the last, which saves a branch that cannot be predicted.
  template <class Use>
  void for_each_leaf(std::size_t tree, std::size_t begin, std::size_t end, Use use) const {
    const model::RowLeaves::Cell* cells = leaves.of_tree(tree);
    const auto spare = static_cast<NodeId>(index->tree(tree).n_nodes());
    for (std::size_t query = begin; query < end; ++query) {
      const model::RowLeaves::Cell cell = cells[rows[query]];
      use(query, std::max(model::RowLeaves::leaf(cell), spare * NodeId{!uses_tree(cell)}));
    }
  }
};

// By query, the number of its trees.
std::vector<std::uint32_t> count_trees(const Queries& queries, const Execution& execution);

// The large leaves with at least `min_members` members that at least `min_queries` queries reach:
// those worth preparing once for all queries.
std::vector<const Leaf*> frequent_leaves(const Queries& queries, std::size_t min_members,
                                         std::size_t min_queries, const Execution& execution);

// The queries in an order in which neighbours reach many of the same leaves, which then stay in the
// cache.
std::vector<RowId> order_by_locality(const Queries& queries);

}  // namespace gapforest::proximity
