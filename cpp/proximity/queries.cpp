#include "proximity/queries.hpp"

#include <algorithm>

#include "base/radix_sort.hpp"

namespace gapforest::proximity {

std::vector<std::uint32_t> count_trees(const Queries& queries, const Execution& execution) {
  constexpr std::size_t kBlockQueries = 4096;
  std::vector<std::uint32_t> counts(queries.size());
  parallel_blocks(execution, {counts.size(), kBlockQueries}, [&](auto begin, auto end) {
    for (std::size_t tree = 0; tree < queries.leaves.n_trees; ++tree) {
      const model::RowLeaves::Cell* cells = queries.leaves.of_tree(tree);
      for (std::size_t query = begin; query < end; ++query) {
        counts[query] += queries.uses_tree(cells[queries.rows[query]]) ? 1 : 0;
      }
    }
  });
  return counts;
}

std::vector<const Leaf*> frequent_leaves(const Queries& queries, std::size_t min_members,
                                         std::size_t min_queries, const Execution& execution) {
  const LeafIndex& index = *queries.index;
  const auto has_members = [&](const Leaf& leaf) { return leaf.n_members >= min_members; };
  if (queries.size() < min_queries) return {};
  std::vector<std::uint32_t> n_queries(index.large_leaves().size());
  parallel_for(execution.quiet(), index.n_trees(), [&](Tasks& tasks) {
    while (const auto number = tasks.next()) {
      const TreeMembers& tree = index.tree(*number);
      if (std::none_of(tree.large_leaves.begin(), tree.large_leaves.end(), has_members)) continue;
      queries.for_each_leaf(*number, 0, queries.size(), [&](std::size_t /*query*/, NodeId node) {
        if (tree.headers[node].is_large()) ++n_queries[tree.leaf(node).large_id];
      });
    }
  });
  std::vector<const Leaf*> frequent;
  for (const Leaf* leaf : index.large_leaves()) {
    if (n_queries[leaf->large_id] >= min_queries && has_members(*leaf)) frequent.push_back(leaf);
  }
  return frequent;
}

// Training rows go by position, and new rows by their leaves in the first two trees.
std::vector<RowId> order_by_locality(const Queries& queries) {
  const std::size_t size = queries.size();
  const Buffer<Keyed<std::uint64_t>> items(2 * size);
  const std::size_t second_tree = std::min<std::size_t>(1, queries.leaves.n_trees - 1);
  const int node_bits = bit_width(queries.index->tree(second_tree).n_nodes());
  for (std::size_t query = 0; query < size; ++query) {
    const auto leaf_in = [&](std::size_t tree) {
      return model::RowLeaves::leaf(queries.leaves.of_tree(tree)[queries.rows[query]]);
    };
    std::uint64_t key = queries.position(query);
    if (!queries.are_training_rows) {
      key = queries.index->rank_in_first_tree(leaf_in(0));
      key = (key << static_cast<unsigned>(node_bits)) + leaf_in(second_tree);
    }
    items[query] = {key, static_cast<RowId>(query)};
  }
  const auto* sorted = radix_sort(items.data(), items.data() + size, size);
  std::vector<RowId> order(size);
  for (std::size_t i = 0; i < size; ++i) order[i] = sorted[i].index;
  return order;
}

}  // namespace gapforest::proximity
