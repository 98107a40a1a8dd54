// Reads a node's part of a column from its entries: the cells that are not zero. That is the
// intersection of two sorted lists, the column's entries and the node's rows.
#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.hpp"
#include "split/kernels.hpp"
#include "split/problem.hpp"

namespace gapforest::split {

// Writes a code for each of the node's `n_rows` rows. `column` must be sparse.
void densify(const NodeColumn& column, int n_rows, Code* target);

class SparseReader {
 public:
  // A node draws `n_drawn` features. Unless `allows_sparse`, every column is returned dense.
  SparseReader(const data::Table& table, std::size_t n_drawn, bool allows_sparse);

  void start_node(const NodeRows& rows);

  void prefetch(Span<const FeatureId> features) const;

  // If true, the feature has no entry in the node. If false, it may have none.
  [[nodiscard]] bool is_known_empty(FeatureId feature) const {
    return knows_features_ && feature_stamps_[feature] != stamp_;
  }

  // Both arrays have room for all the node's rows, and padding.
  NodeColumn read(FeatureId feature, std::int32_t* indices, Code* codes);

 private:
  void stamp_features(const SparseMatrix& matrix);
  int intersect(Span<const data::Entry> entries, std::int32_t* indices, Code* codes);
  void number_rows();

  const data::Table* table_;
  const Kernels* kernels_;
  std::size_t n_drawn_;
  bool allows_sparse_;
  const RowId* rows_ = nullptr;
  int count_ = 0;
  Buffer<Code> entry_codes_;

  // A map from a table's row to its index in the node, which never needs clearing: the row with
  // index i has serial first_serial_ + i, and each node's serials are above all earlier ones.
  std::vector<std::uint32_t> serial_of_row_;
  std::uint32_t first_serial_ = 1;
  std::uint32_t next_serial_ = 1;
  bool has_serials_ = false;

  // If `knows_features_`, just the features with an entry in the node have the current stamp.
  bool knows_features_ = false;
  std::uint16_t stamp_ = 0;
  std::vector<std::uint16_t> feature_stamps_;
};

}  // namespace gapforest::split
