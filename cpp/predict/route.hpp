// Routing: finding the leaf that each row reaches in each tree. Prediction, `apply` and the
// out-of-bag rows all go through `route`, which picks one of three routers by the shape of the
// call. They find the same leaves.
//
//   packed/   many dense rows: trees and rows are first rewritten as integers
//   sparse/   many sparse rows: a split looks only at the stored cells of its column
//   walk/     everything else: the stored trees are walked as they are
//
// Nothing is kept between calls, so a model holds no second copy of its trees.
#pragma once

#include <functional>

#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"

namespace gapforest::predict {

// The leaves of a block of rows in one tree: row first_row + i reaches leaves[i].
struct RoutedRows {
  std::size_t tree;
  std::size_t first_row;
  Span<const NodeId> leaves;
  // Optional, by node: the slot of a pure leaf, or all ones. The router has just written this
  // table, so it is in the cache, which the tree itself may not be.
  const std::uint8_t* pure_slots = nullptr;
};

// Takes the results, on any thread. One thread delivers all the trees of a block of rows, in rising
// order, so a sum over trees needs no lock and does not depend on the number of threads.
using LeafSink = std::function<void(const RoutedRows&)>;

// Routes every row of `features` through every tree. If `known` is given, only the leaves of its
// unrouted cells are valid, and the others are arbitrary numbers. Throws if X has the wrong width
// or holds an infinity.
void route(const model::Forest& forest, const Matrix& features, const Execution& execution,
           const LeafSink& sink, const model::RowLeaves* known = nullptr);

}  // namespace gapforest::predict
