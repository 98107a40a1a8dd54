// The features that were drawn for one depth of a tree, copied from the table's columns into strips
// that are stored by row (kernels.hpp has the terms).
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "split/panel/kernels.hpp"
#include "split/problem.hpp"

namespace gapforest::split {

// One for each thread.
class Panel {
 public:
  // The table's codes take one or two bytes. Cells take one, unless `keeps_codes`.
  Panel(const data::Table& table, bool keeps_codes);

  // The nodes at this depth have `n_rows` rows in all. If the features are those of the last call,
  // what was copied then is kept.
  void start_depth(Span<const FeatureId> features, std::size_t n_rows);

  // Strip s has the features from s * kStripWidth on. Its cells are valid for `rows` at least.
  Strip strip(std::size_t index, const NodeRows& rows);

  // Copies the codes that `rows` have in the feature at `place` of the draw. Its strip must be
  // valid.
  void read(std::size_t place, const NodeRows& rows, Code* codes) const;

  // Whether rows with one cell may differ in value.
  [[nodiscard]] bool merges_values(FeatureId feature) const {
    return table_->columns[feature].merges_values || map_of(feature).shift > 0;
  }

  [[nodiscard]] CellMap map_of(FeatureId feature) const;

 private:
  [[nodiscard]] Strip strip_at(std::size_t index) const;

  const data::Table* table_;
  const PanelKernels* kernels_;
  std::size_t cell_width_;
  std::size_t strip_bytes_;
  std::vector<FeatureId> features_;
  std::vector<StripSource> sources_;
  // If not, each node copies its own rows.
  bool has_all_rows_ = false;
  Buffer<std::uint8_t> cells_;
};

}  // namespace gapforest::split
