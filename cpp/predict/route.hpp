// Finds the leaf that each row reaches in each tree. All prediction goes through here.
#pragma once

#include <functional>

#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"

namespace gapforest::predict {

// In tree number `tree`, row first_row + i reaches leaves[i].
struct Arrivals {
  std::size_t tree;
  std::size_t first_row;
  Span<const NodeId> leaves;
  // If not null, by node: the slot of a pure leaf, or all ones. Unlike the tree itself, this is
  // sure to be in the cache.
  const std::uint8_t* slots = nullptr;
};

// Called for blocks of rows, from any thread. One thread delivers all the trees of a block, in
// rising order, so sums over trees need no lock and do not depend on the number of threads.
using Receiver = std::function<void(const Arrivals&)>;

// If `known` is given, only its unrouted cells are sure to be delivered; the other leaves are
// arbitrary numbers. Throws if X has the wrong width or holds an infinity.
void route(const model::Forest& forest, const Matrix& features, const Execution& execution,
           const Receiver& receive, const model::RowLeaves* known = nullptr);

}  // namespace gapforest::predict
