// The codes of a node's rows, in the columns that it searches.
#pragma once

#include <cstdint>

#include "data/code.hpp"

namespace gapforest::split {

using data::Code;

// Kernels work on whole vectors, so every array needs room for this many more elements: the lanes
// of the widest vector.
constexpr int kPadding = 16;

// The most columns that are read, and searched, together.
constexpr int kMaxBatch = 32;

// Bit j stands for column j of a batch.
using ColumnSet = std::uint32_t;

[[gnu::always_inline]] inline ColumnSet only(int column) {
  return ColumnSet{1} << static_cast<unsigned>(column);
}

[[gnu::always_inline]] inline ColumnSet first_columns(int count) {
  return static_cast<ColumnSet>((std::uint64_t{1} << static_cast<unsigned>(count)) - 1);
}

[[gnu::always_inline]] inline bool contains(ColumnSet set, int column) {
  return (set & only(column)) != 0;
}

// Calls use(column) for each, in rising order.
template <class Use>
[[gnu::always_inline]] inline void for_each_column(ColumnSet set, Use use) {
  for (; set != 0; set &= set - 1) use(__builtin_ctz(set));
}

// The codes above `floor`, up to and including `top`.
struct Window {
  Code floor;
  Code top;
};

// One column within one node.
struct NodeColumn {
  Code* codes;
  int count;
  // Null if there is a code for every row. Otherwise the column is a list, and these are the rising
  // places of its codes among the node's rows. At least one row is not listed; those have the code
  // range.low, and no others.
  const std::int32_t* places;
  data::CodeRange range;
};

// Several columns, kept by field, so that one vector holds a field of many.
// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
struct alignas(kCacheLine) Batch {
  FeatureId features[kMaxBatch];
  Code lows[kMaxBatch];
  Code highs[kMaxBatch];
  // Where the random splitter cuts each. For other splitters, no lower cut need be tried.
  Code cuts[kMaxBatch];
  Code* codes[kMaxBatch];
  // These two are only for the lists.
  const std::int32_t* places[kMaxBatch];
  int counts[kMaxBatch];
  ColumnSet lists;
  int size;
  // The rows of the node.
  int count;

  [[nodiscard]] NodeColumn operator[](int j) const {
    if (contains(lists, j)) return {codes[j], counts[j], places[j], {lows[j], highs[j]}};
    return {codes[j], count, nullptr, {lows[j], highs[j]}};
  }

  void set(int j, const NodeColumn& column) {
    codes[j] = column.codes;
    counts[j] = column.count;
    places[j] = column.places;
    lows[j] = column.range.low;
    highs[j] = column.range.high;
    lists = (lists & ~only(j)) | (column.places == nullptr ? 0 : only(j));
  }
};
// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace gapforest::split
