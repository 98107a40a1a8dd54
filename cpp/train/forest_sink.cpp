#include "train/forest_sink.hpp"

#include <algorithm>
#include <memory>
#include <vector>

namespace gapforest::train {

void ForestSink::add(std::size_t index, GrowingTree& growing, const data::Table& table) {
  // A copy has no spare capacity, and leaves the builder's arrays to the thread's next tree. But a
  // few huge trees would then take twice their memory, so a thread's last one is moved instead.
  constexpr std::size_t kHugeTree = 1U << 19U;
  model::Tree& tree = growing.builder.tree;
  const std::size_t n_nodes = tree.nodes.size();
  const bool is_moved = index + n_threads_ >= forest_.trees.size() && n_nodes >= kHugeTree &&
                        2 * n_nodes >= tree.nodes.capacity();
  forest_.trees[index] = is_moved ? std::make_shared<const model::Tree>(std::exchange(tree, {}))
                                  : std::make_shared<const model::Tree>(tree);
  if (leaves_.cells != nullptr) record_leaves(index, growing, table);
}

// The leaves' ranges cover the sample, so no row needs to be routed.
void ForestSink::record_leaves(std::size_t index, const GrowingTree& growing,
                               const data::Table& table) const {
  const std::vector<Range>& ranges = growing.builder.ranges;
  model::RowLeaves::Cell* cells = leaves_.of_tree(index);
  std::fill_n(cells, leaves_.n_rows, model::RowLeaves::kUnrouted);
  // By place in the sample, the leaf that begins there, or 0. Children come after their parents, so
  // of all the nodes that begin at one place, the leaf is written last.
  std::vector<NodeId> starting(ranges[0].count);
  for (NodeId id = 0; id < ranges.size(); ++id) starting[ranges[id].begin] = id;
  const RowId* source_rows = table.source_rows.data;
  const RowId* numbers = growing.sample[ranges[0]].numbers;
  NodeId leaf = 0;
  for (std::size_t i = 0; i < starting.size(); ++i) {
    // `if (starting[i] != 0) leaf = starting[i]`, without a branch that would be mispredicted.
    leaf = starting[i] | (leaf & (0 - static_cast<NodeId>(starting[i] == 0)));
    cells[source_rows[numbers[i]]] = model::RowLeaves::pack(leaf, true);
  }
}

}  // namespace gapforest::train
