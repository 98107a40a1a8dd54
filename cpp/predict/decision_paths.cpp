#include "predict/decision_paths.hpp"

#include <algorithm>
#include <numeric>

#include "predict/route.hpp"

namespace gapforest::predict {

DecisionPaths::DecisionPaths(const model::Forest& forest, const Matrix& features,
                             const Execution& execution)
    : n_rows_(shape_of(features).n_rows),
      parents_(forest.size()),
      leaves_(forest.size() * n_rows_),
      offsets_(n_rows_ + 1) {
  std::vector<std::vector<std::uint32_t>> depths(forest.size());
  parallel_for(execution.quiet(), forest.size(), [&](Tasks& tasks) {
    while (const auto tree = tasks.next()) {
      parents_[*tree] = model::node_parents(forest[*tree]);
      depths[*tree] = model::node_depths(forest[*tree]);
    }
  });
  route(forest, features, execution.quiet(), [&](const RoutedRows& routed) {
    std::copy(routed.leaves.begin(), routed.leaves.end(),
              &leaves_[(routed.tree * n_rows_) + routed.first_row]);
    std::int64_t* length = &offsets_[routed.first_row + 1];
    for (const NodeId leaf : routed.leaves) *length++ += depths[routed.tree][leaf] + 1;
  });
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
}

template <class Index>
void DecisionPaths::fill(const Execution& execution, Index* columns) const {
  // With so few rows, the cache line that each is writing stays in L1 from one tree to the next.
  const Blocks blocks{n_rows_, 256};
  std::vector<std::size_t> first_node{0};
  for (const auto& parents : parents_) first_node.push_back(first_node.back() + parents.size());

  parallel_for(execution, blocks.count(), [&](Tasks& tasks) {
    std::vector<std::int64_t> ends;
    while (const auto block = tasks.next()) {
      const std::size_t begin = blocks.begin(*block);
      ends.assign(offsets_.data() + begin + 1, offsets_.data() + blocks.end(*block) + 1);
      // A path is climbed from its leaf, so each row is written from its last entry backwards.
      for (std::size_t tree = parents_.size(); tree-- > 0;) {
        const NodeId* parents = parents_[tree].data();
        for (std::size_t i = 0; i < ends.size(); ++i) {
          std::int64_t entry = ends[i];
          for (NodeId node = leaves_[(tree * n_rows_) + begin + i];; node = parents[node]) {
            columns[--entry] = static_cast<Index>(first_node[tree] + node);
            if (node == 0) break;
          }
          tasks.checkpoint(ends[i] - entry);
          ends[i] = entry;
        }
      }
    }
  });
}

template void DecisionPaths::fill(const Execution&, std::int32_t*) const;
template void DecisionPaths::fill(const Execution&, std::int64_t*) const;

}  // namespace gapforest::predict
