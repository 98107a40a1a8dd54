#include "proximity/leaf_index.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/radix_sort.hpp"

namespace gapforest::proximity {
namespace {

// Rows are grouped by the class of the first output. Without classes, all are in group 0.
struct RowClasses {
  explicit RowClasses(const Targets& targets)
      : targets(&targets),
        count(targets.outputs.is_classification ? targets.outputs.first_slot[1] : 1) {}

  [[nodiscard]] std::uint32_t of(std::size_t row) const {
    return count > 1 ? targets->slot(row, 0) : 0;
  }

  const Targets* targets;
  std::size_t count;
};

// The first position of each class, and the end of the last.
std::vector<RowId> find_class_starts(const Targets& targets, std::size_t n_rows) {
  require(n_rows >= 1 && n_rows <= targets.n_rows, "The index must hold some of the rows.");
  const RowClasses classes(targets);
  std::vector<RowId> starts(classes.count + 1);
  for (std::size_t row = 0; row < n_rows; ++row) ++starts[classes.of(row) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

// Assigns the positions: by class, then by the rank of the leaf in the first tree, then in the
// second, and so on. The sorts are stable, so the least significant key is sorted first.
model::RowOrder order_rows(const model::Forest& forest, const model::RowLeaves& leaves,
                           const Targets& targets, std::size_t n_rows, const Execution& execution) {
  // Later trees only reorder rows that share all these leaves, which gains little.
  constexpr std::size_t kOrderingTrees = 6;
  require(targets.n_rows == leaves.n_rows, "The leaf samples belong to other training data.");
  std::vector<RowId> rows(leaves.n_rows);
  std::iota(rows.begin(), rows.end(), 0);
  const Buffer<Keyed<std::uint32_t>> items(2 * n_rows);
  const auto sort_by = [&](auto key_of) {
    for (std::size_t i = 0; i < n_rows; ++i) items[i] = {key_of(rows[i]), rows[i]};
    const auto* sorted = radix_sort(items.data(), items.data() + n_rows, n_rows);
    for (std::size_t i = 0; i < n_rows; ++i) rows[i] = sorted[i].index;
    if (execution.poll) execution.poll();
  };
  for (std::size_t tree = std::min(kOrderingTrees, forest.size()); tree-- > 0;) {
    const std::vector<std::uint32_t> ranks = model::leaf_ranks(forest[tree]);
    sort_by([&](RowId row) { return ranks[model::RowLeaves::leaf(leaves.of_tree(tree)[row])]; });
  }
  sort_by([classes = RowClasses(targets)](RowId row) { return classes.of(row); });
  return {std::move(rows), leaves.n_rows};
}

}  // namespace

LeafIndex::LeafIndex(ProximityKind kind, const model::Forest& forest,
                     const model::RowLeaves& leaves, const model::Sampling& sampling,
                     const Targets& targets, std::size_t n_rows, const Execution& execution)
    : kind_(kind),
      class_starts_(find_class_starts(targets, n_rows)),
      order_(order_rows(forest, leaves, targets, n_rows, execution)),
      trees_(forest.size()) {
  require(forest.size() > 0, "Proximities need at least one tree.");
  require(sampling.n_rows() == leaves.n_rows, "The leaf samples belong to other training data.");
  leaf_ranks_ = model::leaf_ranks(forest[0]);
  parallel_for(execution, forest.size(), [&](Tasks& tasks) {
    TreeIndexer indexer(kind, order_, n_rows, sampling, targets);
    while (const auto tree = tasks.next()) {
      trees_[*tree] = indexer.index(forest[*tree], leaves.of_tree(*tree));
    }
  });
  for (TreeMembers& tree : trees_) {
    for (Leaf& leaf : tree.large_leaves) {
      leaf.large_id = static_cast<std::int32_t>(large_leaves_.size());
      large_leaves_.push_back(&leaf);
    }
  }
  order_.rows.resize(all().in_whole_tiles().length());
  if (kind == ProximityKind::oob) mark_out_of_bag_trees(leaves, execution.quiet());
}

void LeafIndex::mark_out_of_bag_trees(const model::RowLeaves& leaves, const Execution& execution) {
  // The bit sets of this many rows stay in the cache while the trees pass.
  constexpr std::size_t kBlockRows = 512;
  out_of_bag_trees_.resize(n_rows() * n_words());
  parallel_blocks(execution, {n_rows(), kBlockRows}, [&](std::size_t begin, std::size_t end) {
    for (std::size_t tree = 0; tree < n_trees(); ++tree) {
      for (std::size_t row = begin; row < end; ++row) {
        const std::uint64_t bit = model::RowLeaves::in_bag(leaves.of_tree(tree)[row]) ? 0 : 1;
        out_of_bag_trees_[(position_of(row) * n_words()) + (tree / kWordBits)] |=
            bit << (tree % kWordBits);
      }
    }
  });
}

}  // namespace gapforest::proximity
