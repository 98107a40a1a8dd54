// Fetches the codes of a node's rows from the table. Most of a fit's cache misses happen here.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "split/batch.hpp"
#include "split/sample.hpp"

namespace gapforest::split {

// Writes a code for each of the node's `n_rows` rows, whether or not `column` is a list.
void expand(const NodeColumn& column, int n_rows, Code* target);

class ColumnReader {
 public:
  explicit ColumnReader(const Problem& problem);

  void start_node(const NodeRows& node);

  // In a wide table, columns are rarely in the cache. This starts to fetch a batch that is to come.
  void announce(Span<const FeatureId> features) const;

  // How many columns to read at once: at most kMaxBatch.
  [[nodiscard]] std::size_t batch_size() const { return batch_size_; }
  // Room for one column of the node.
  [[nodiscard]] std::size_t stride() const { return stride_; }

  // Sets all but the cuts, which start at zero. The batch lasts until the next call. Columns come
  // as lists only if `allow_lists` is set.
  Batch& read(Span<const FeatureId> features, bool allow_lists);

 private:
  void read_by_row();
  void load_rows(bool fetches_ahead);
  void read_by_column(ColumnSet columns);
  void load_cells(const ColumnCells& cells) const;
  NodeColumn read_entries(FeatureId feature, bool allow_list, std::int32_t* places, Code* codes);
  int list_entries(Span<const data::Entry> entries, std::int32_t* places, Code* codes);
  void number_rows();
  void mark_present(const SparseMatrix& matrix);

  Batch batch_{};
  const data::Table* table_;
  const Kernels* kernels_;
  // Nodes with fewer rows read the row-major copy.
  std::size_t by_row_limit_;
  std::size_t n_drawn_;
  const RowId* rows_ = nullptr;
  int count_ = 0;
  bool reads_by_row_ = false;
  std::size_t batch_size_ = 0;
  std::size_t stride_ = 0;
  Buffer<Code> codes_;
  Buffer<std::int32_t> places_;
  Buffer<Code> listed_;
  // Nodes number their rows on from those of the nodes before, so old numbers need no clearing.
  // By table row, its latest number; and the numbers of this node's rows.
  std::vector<std::uint32_t> number_of_;
  std::uint32_t first_number_ = 1;
  std::uint32_t next_number_ = 1;
  bool is_numbered_ = false;
  // If `knows_present_`, the columns with an entry in the node bear its mark.
  bool knows_present_ = false;
  std::uint16_t mark_ = 0;
  std::vector<std::uint16_t> marks_;
};

}  // namespace gapforest::split
