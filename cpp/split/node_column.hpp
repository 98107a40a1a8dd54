#pragma once

#include <cstdint>

#include "data/code.hpp"

namespace gapforest {

// Kernels work on whole vectors, so every array needs room for this many more elements: the lanes
// of the widest vector.
constexpr int kPadding = 16;

// The most columns that are read, and searched, together.
constexpr int kMaxBatch = 32;

// The codes above `floor`, up to and including `top`.
struct Window {
  Code floor;
  Code top;
};

// One column within one node.
struct NodeColumn {
  Code* codes;
  int count;
  // Null if there is a code for every row. Otherwise the rising places, among the node's rows, of
  // the listed codes. At least one row is not listed; those have the code range.low, and no others.
  const std::int32_t* places;
  CodeRange range;
  // Its monotonic constraint.
  int sign;
  // Where the random splitter cuts it. For other splitters, no lower cut need be tried.
  Code cut;
};

}  // namespace gapforest
