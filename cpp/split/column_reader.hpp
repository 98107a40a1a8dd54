// Fetches the codes of a node's rows from the table. Most of a fit's cache misses happen here.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "split/sample.hpp"

namespace gapforest {

// One column within one node.
struct NodeColumn {
  Code* codes;
  int count;
  // Null if there is a code for every row. Otherwise the rising places, among the node's rows, of
  // the listed codes; at least one row is not listed, and those all have the code `rest`, which is
  // below the listed ones and is not the missing code.
  const std::int32_t* places;
  Code rest;

  // Writes a code for each of the node's `n_rows` rows.
  void copy_to(Code* target, int n_rows) const;
};

class ColumnReader {
 public:
  explicit ColumnReader(const Problem& problem);

  void start_node(const NodeRows& node);

  // Starts to fetch what reading these features will need first.
  void announce(Span<const FeatureId> features) const;

  // How many columns to read at once, so that they are still in the cache when they are searched.
  [[nodiscard]] std::size_t batch_size() const;

  // The result lasts until the next call. Columns come as lists only if `allow_lists` is set.
  const NodeColumn* read(Span<const FeatureId> features, bool allow_lists);

 private:
  void read_by_row(Span<const FeatureId> features);
  void read_by_column(const Column& column, Code* codes) const;
  void number_rows();
  void read_sparse(const Column& column, bool allow_list, std::int32_t* places, NodeColumn& out);

  const Table* table_;
  int batch_limit_;
  const RowId* rows_ = nullptr;
  int count_ = 0;
  std::size_t stride_ = 0;
  std::vector<NodeColumn> columns_;
  Buffer<Code> codes_;
  Buffer<std::int32_t> places_;
  Buffer<Code> listed_;
  // Nodes number their rows on from those of the nodes before, so old numbers need no clearing.
  // By table row, its latest number; and the numbers of this node's rows.
  std::vector<std::uint32_t> number_of_;
  std::uint32_t first_number_ = 1;
  std::uint32_t next_number_ = 1;
  bool is_numbered_ = false;
};

}  // namespace gapforest
