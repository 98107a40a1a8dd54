#include "analysis/proximity_operator.hpp"

#include <algorithm>

namespace gapforest {
namespace {

// Calls add(tree, by_node, sums) for each tree and returns the total. `by_node` starts as zeros,
// with a spare one at the end. Each stripe of trees has its own sums, which are then added in
// order, so the result does not depend on the threads.
template <class Add>
std::vector<double> sum_over_trees(const LeafIndex& index, std::size_t size,
                                   const Execution& execution, Add add) {
  // The most threads that a product can use; each stripe costs one vector of memory.
  constexpr std::size_t kStripes = 16;
  const Blocks stripes{index.n_trees(), divide_up(index.n_trees(), kStripes)};
  std::vector<std::vector<double>> sums(stripes.count());
  parallel_for(execution, stripes.count(), [&](Tasks& tasks) {
    std::vector<double> by_node;
    while (const auto stripe = tasks.next()) {
      sums[*stripe].resize(size);
      for (std::size_t tree = stripes.begin(*stripe); tree < stripes.end(*stripe); ++tree) {
        by_node.assign(index.tree(tree).n_nodes() + 1, 0);
        add(tree, by_node.data(), sums[*stripe].data());
        tasks.checkpoint(size + index.n_rows());
      }
    }
  });
  for (std::size_t stripe = 1; stripe < sums.size(); ++stripe) {
    for (std::size_t i = 0; i < size; ++i) sums[0][i] += sums[stripe][i];
  }
  return std::move(sums[0]);
}

// Calls use(query, node) for each query. Those that the tree takes no part in get the spare node,
// which is faster than a branch that cannot be predicted.
template <class Use>
void for_each_leaf(const Queries& queries, std::size_t tree, Use use) {
  const RowLeaves::Cell* cells = queries.leaves.of_tree(tree);
  const auto spare = static_cast<NodeId>(queries.index->tree(tree).n_nodes());
  for (std::size_t query = 0; query < queries.size(); ++query) {
    const RowLeaves::Cell cell = cells[queries.rows[query]];
    use(query, std::max(RowLeaves::leaf(cell), spare * NodeId{!queries.counts(cell)}));
  }
}

}  // namespace

ProximityOperator::ProximityOperator(const Queries& queries, const Execution& execution)
    : queries_(&queries) {
  require(queries.index->kind() != ProximityKind::oob,
          "kind='oob' has no operator, as each pair of rows has its own divisor.");
  for (const std::uint32_t count : count_trees(queries, execution)) {
    tree_shares_.push_back(count == 0 ? 0 : 1.0 / count);
  }
}

std::vector<double> ProximityOperator::multiply(Span<const double> by_row,
                                                const Execution& execution) const {
  const LeafIndex& index = *queries_->index;
  require(by_row.size == index.n_rows(), "There must be one value a training row.");
  std::vector<double> by_position(by_row.size);
  for (std::size_t i = 0; i < by_row.size; ++i) by_position[i] = by_row[index.row_at(i)];

  const auto add_tree = [&](std::size_t tree, double* by_node, double* sums) {
    const TreeMembers& leaves = index.tree(tree);
    for (NodeId node = 0; node < leaves.n_nodes(); ++node) {
      double sum = 0;
      for (const Member member : leaves.of(node)) {
        sum += member.weight * by_position[member.position];
      }
      by_node[node] = sum / leaves.leaves[node].unit;
    }
    for_each_leaf(*queries_, tree, [&](auto query, NodeId node) { sums[query] += by_node[node]; });
  };
  std::vector<double> product = sum_over_trees(index, queries_->size(), execution, add_tree);
  for (std::size_t query = 0; query < product.size(); ++query) {
    product[query] *= tree_shares_[query];
  }
  return product;
}

std::vector<double> ProximityOperator::multiply_transposed(Span<const double> by_query,
                                                           const Execution& execution) const {
  const LeafIndex& index = *queries_->index;
  require(by_query.size == queries_->size(), "There must be one value a query.");
  std::vector<double> shares(by_query.size);
  for (std::size_t i = 0; i < by_query.size; ++i) shares[i] = by_query[i] * tree_shares_[i];

  const auto add_tree = [&](std::size_t tree, double* by_node, double* sums) {
    for_each_leaf(*queries_, tree,
                  [&](auto query, NodeId node) { by_node[node] += shares[query]; });
    const TreeMembers& leaves = index.tree(tree);
    for (NodeId node = 0; node < leaves.n_nodes(); ++node) {
      const double share = by_node[node] / leaves.leaves[node].unit;
      for (const Member member : leaves.of(node)) sums[member.position] += member.weight * share;
    }
  };
  const auto by_position = sum_over_trees(index, index.n_rows(), execution, add_tree);
  std::vector<double> product(index.n_rows());
  for (std::size_t i = 0; i < product.size(); ++i) product[index.row_at(i)] = by_position[i];
  return product;
}

}  // namespace gapforest
