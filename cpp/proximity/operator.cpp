#include "proximity/operator.hpp"

#include "base/parallel_sum.hpp"

namespace gapforest::proximity {
namespace {

// Sums over trees, with a scratch value for each node: calls add(tree, by_node, sums). `by_node`
// starts as zeros, and includes the spare node of Queries::for_each_leaf.
template <class Add>
std::vector<double> sum_through_nodes(const LeafIndex& index, std::size_t size,
                                      const Execution& execution, Add add) {
  return parallel_sum(execution, index.n_trees(), size, [&](Tasks& /*tasks*/) {
    return [&, by_node = std::vector<double>()](std::size_t tree, double* sums) mutable {
      by_node.assign(index.tree(tree).n_nodes() + 1, 0);
      add(tree, by_node.data(), sums);
    };
  });
}

// By query, the sum over its trees of value_of(its leaf).
template <class ValueOf>
std::vector<double> sum_over_leaves(const Queries& queries, const Execution& execution,
                                    ValueOf value_of) {
  const LeafIndex& index = *queries.index;
  const auto add_tree = [&](std::size_t tree, double* by_node, double* sums) {
    const TreeMembers& leaves = index.tree(tree);
    for (NodeId node = 0; node < leaves.n_nodes(); ++node) {
      by_node[node] = value_of(leaves.leaf(node));
    }
    queries.for_each_leaf(tree, 0, queries.size(),
                          [&](auto query, NodeId node) { sums[query] += by_node[node]; });
  };
  return sum_through_nodes(index, queries.size(), execution, add_tree);
}

}  // namespace

ProximityOperator::ProximityOperator(const Queries& queries, const Execution& execution)
    : queries_(&queries) {
  require(queries.index->kind() != ProximityKind::oob,
          "kind='oob' has no operator, as each pair of rows has its own divisor.");
  scales_ = sum_over_leaves(queries, execution, [](const Leaf& leaf) { return leaf.share; });
  for (double& scale : scales_) scale = scale > 0 ? 1 / scale : 0;
}

std::vector<double> ProximityOperator::multiply(Span<const double> by_row,
                                                const Execution& execution) const {
  const LeafIndex& index = *queries_->index;
  require(by_row.size == index.n_rows(), "There must be one value a training row.");
  std::vector<double> by_position(by_row.size);
  for (std::size_t i = 0; i < by_row.size; ++i) by_position[i] = by_row[index.row_at(i)];

  std::vector<double> product = sum_over_leaves(*queries_, execution, [&](const Leaf& leaf) {
    double sum = 0;
    leaf.for_each_member(
        [&](RowId position, float weight) { sum += weight * by_position[position]; });
    return sum / leaf.normalizer;
  });
  for (std::size_t query = 0; query < product.size(); ++query) product[query] *= scales_[query];
  return product;
}

std::vector<double> ProximityOperator::multiply_transposed(Span<const double> by_query,
                                                           const Execution& execution) const {
  const LeafIndex& index = *queries_->index;
  require(by_query.size == queries_->size(), "There must be one value a query.");
  std::vector<double> shares(by_query.size);
  for (std::size_t i = 0; i < by_query.size; ++i) shares[i] = by_query[i] * scales_[i];

  const auto add_tree = [&](std::size_t tree, double* by_node, double* sums) {
    queries_->for_each_leaf(tree, 0, shares.size(),
                            [&](auto query, NodeId node) { by_node[node] += shares[query]; });
    const TreeMembers& leaves = index.tree(tree);
    for (NodeId node = 0; node < leaves.n_nodes(); ++node) {
      const Leaf leaf = leaves.leaf(node);
      const double share = by_node[node] / leaf.normalizer;
      leaf.for_each_member([&](RowId position, float weight) { sums[position] += weight * share; });
    }
  };
  const auto by_position = sum_through_nodes(index, index.n_rows(), execution, add_tree);
  std::vector<double> product(index.n_rows());
  for (std::size_t i = 0; i < product.size(); ++i) product[index.row_at(i)] = by_position[i];
  return product;
}

}  // namespace gapforest::proximity
