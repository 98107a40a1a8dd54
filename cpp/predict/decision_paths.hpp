#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"

namespace gapforest::predict {

// The nodes that each row passes, as a CSR matrix of rows x the nodes of all trees. It is made in
// two steps, so that the caller can allocate the entries once their number is known.
class DecisionPaths {
 public:
  DecisionPaths(const model::Forest& forest, const Matrix& features, const Execution& execution);

  // Row r has the entries offsets()[r] .. offsets()[r + 1] - 1.
  [[nodiscard]] const std::vector<std::int64_t>& offsets() const { return offsets_; }

  // Writes each entry's column, rising within a row. Index is int32_t or int64_t.
  template <class Index>
  void fill(const Execution& execution, Index* columns) const;

 private:
  std::size_t n_rows_;
  std::vector<std::vector<NodeId>> parents_;
  // Trees x rows.
  Buffer<NodeId> leaves_;
  std::vector<std::int64_t> offsets_;
};

}  // namespace gapforest::predict
