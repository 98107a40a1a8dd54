#include "predict/leaves.hpp"

#include <algorithm>
#include <vector>

#include "predict/route.hpp"

namespace gapforest::predict {
namespace {

// Writes number(leaf) down one tree's column of a table of rows x trees.
template <class Index, class Number>
void fill_column(const RoutedRows& routed, std::size_t n_trees, Index* table, Number number) {
  Index* cell = table + (routed.first_row * n_trees) + routed.tree;
  for (std::size_t i = 0; i < routed.leaves.size; ++i) {
    cell[i * n_trees] = number(routed.leaves[i]);
  }
}

}  // namespace

void apply(const model::Forest& forest, const Matrix& features, const Execution& execution,
           std::ptrdiff_t* leaves) {
  route(forest, features, execution, [&](const RoutedRows& routed) {
    fill_column(routed, forest.size(), leaves, [](NodeId leaf) { return leaf; });
  });
}

template <class Index>
void leaf_columns(const model::Forest& forest, const Matrix& features, const Execution& execution,
                  Index* columns) {
  std::vector<std::vector<Index>> column_of(forest.size());
  Index n_leaves = 0;
  for (std::size_t t = 0; t < forest.size(); ++t) {
    column_of[t].reserve(forest[t].nodes.size());
    for (const model::Node& node : forest[t].nodes) {
      column_of[t].push_back(n_leaves);
      n_leaves += static_cast<Index>(node.is_leaf());
    }
  }
  route(forest, features, execution, [&](const RoutedRows& routed) {
    const Index* own = column_of[routed.tree].data();
    fill_column(routed, forest.size(), columns, [own](NodeId leaf) { return own[leaf]; });
  });
}

template void leaf_columns(const model::Forest&, const Matrix&, const Execution&, std::int32_t*);
template void leaf_columns(const model::Forest&, const Matrix&, const Execution&, std::int64_t*);

void route_out_of_bag(const model::Forest& forest, const Matrix& features,
                      const Execution& execution, const model::RowLeaves& leaves) {
  const auto fill_unrouted = [&](const RoutedRows& routed) {
    model::RowLeaves::Cell* cells = leaves.of_tree(routed.tree) + routed.first_row;
    for (std::size_t i = 0; i < routed.leaves.size; ++i) {
      const model::RowLeaves::Cell found = model::RowLeaves::pack(routed.leaves[i], false);
      cells[i] = cells[i] == model::RowLeaves::kUnrouted ? found : cells[i];
    }
  };
  route(forest, features, execution, fill_unrouted, &leaves);
}

void rebuild_leaves(const model::Forest& forest, const Matrix& features,
                    const model::Sampling& sampling, const Execution& execution,
                    const model::RowLeaves& leaves) {
  require(sampling.n_rows() == shape_of(features).n_rows,
          "X does not have the number of rows that the forest was trained on.");
  route(forest, features, execution, [&](const RoutedRows& routed) {
    std::transform(routed.leaves.begin(), routed.leaves.end(),
                   leaves.of_tree(routed.tree) + routed.first_row,
                   [](NodeId leaf) { return model::RowLeaves::pack(leaf, false); });
  });
  model::mark_drawn_rows(forest, sampling, execution.quiet(), leaves);
}

}  // namespace gapforest::predict
