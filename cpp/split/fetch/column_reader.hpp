// Gathers the codes of a node's rows from the table. Most of a fit's cache misses happen here.
//
// A table has up to three layouts, which all give the same codes:
//   by column  best for a large node, whose rows lie close together in each column
//   by row     best for a small node, whose rows stay in the cache for its whole subtree
//   entries    the cells that are not zero, if a column has few (sparse_reader.hpp)
#pragma once

#include "base/buffer.hpp"
#include "split/fetch/kernels.hpp"
#include "split/fetch/sparse_reader.hpp"
#include "split/problem.hpp"

namespace gapforest::split {

class ColumnReader {
 public:
  // Unless `allows_sparse`, every column is returned dense.
  ColumnReader(const Problem& problem, bool allows_sparse);

  void start_node(const NodeRows& rows);

  // In a wide table, columns are rarely in the cache. This starts to load those of a coming batch.
  void prefetch(Span<const FeatureId> features) const;

  // How many columns to read at once in this node: at most kMaxBatch.
  [[nodiscard]] std::size_t batch_size() const { return batch_size_; }
  // The room that one dense column of this node takes.
  [[nodiscard]] std::size_t stride() const { return stride_; }

  // Sets all of a batch but its cuts, which are zero until a caller changes them. The batch lasts
  // until the next call.
  Batch& read(Span<const FeatureId> features);

 private:
  void read_by_row();
  void load_rows(bool prefetches);
  void read_by_column(ColumnSet columns);

  Batch batch_{};
  const data::Table* table_;
  const FetchKernels* kernels_;
  SparseReader sparse_;
  // Nodes with fewer rows than this are read by row.
  std::size_t by_row_limit_;
  const RowId* rows_ = nullptr;
  int count_ = 0;
  bool reads_by_row_ = false;
  std::size_t batch_size_ = 0;
  std::size_t stride_ = 0;
  Buffer<Code> codes_;
  Buffer<std::int32_t> indices_;
};

}  // namespace gapforest::split
