// What the searches work on: the codes of one node's rows, in a few columns. A column is a feature,
// or anything else that has been turned into ordered codes.
#pragma once

#include <cstdint>

#include "data/code.hpp"
#include "task/rows.hpp"

namespace gapforest::split {

using data::Code;
using task::kPadding;

// The most columns that are read, and searched, together.
constexpr int kMaxBatch = 32;

// A bit set: bit j stands for column j of a batch.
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

// Calls use(column) for each, in ascending order.
template <class Use>
[[gnu::always_inline]] inline void for_each_column(ColumnSet set, Use use) {
  for (; set != 0; set &= set - 1) use(__builtin_ctz(set));
}

// The codes c with floor < c <= top.
struct CodeInterval {
  Code floor;
  Code top;
};

// One column within one node. A dense column has a code for each row. A sparse one leaves out the
// rows whose code is range.low, of which there is at least one.
struct NodeColumn {
  Code* codes;
  int count;
  // Null if dense. Otherwise, for each code, the index of its row in the node; these ascend.
  const std::int32_t* indices;
  // The least and the greatest code in the node.
  data::CodeRange range;

  [[nodiscard]] bool is_sparse() const { return indices != nullptr; }
  [[nodiscard]] bool is_constant() const { return range.low == range.high; }
};

// Several columns, as a structure of arrays, so that one vector holds a field of many.
// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
struct alignas(kCacheLine) Batch {
  FeatureId features[kMaxBatch];
  Code lows[kMaxBatch];
  Code highs[kMaxBatch];
  // With random cuts, the cut to score. Otherwise a search may skip the cuts below this one.
  Code cuts[kMaxBatch];
  Code* codes[kMaxBatch];
  // These two are valid only for the columns in `sparse`.
  const std::int32_t* indices[kMaxBatch];
  int counts[kMaxBatch];
  ColumnSet sparse;
  int n_columns;
  int n_rows;

  [[nodiscard]] NodeColumn operator[](int j) const {
    if (contains(sparse, j)) return {codes[j], counts[j], indices[j], {lows[j], highs[j]}};
    return {codes[j], n_rows, nullptr, {lows[j], highs[j]}};
  }

  void set(int j, const NodeColumn& column) {
    codes[j] = column.codes;
    counts[j] = column.count;
    indices[j] = column.indices;
    lows[j] = column.range.low;
    highs[j] = column.range.high;
    sparse = (sparse & ~only(j)) | (column.is_sparse() ? only(j) : 0);
  }
};
// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace gapforest::split
