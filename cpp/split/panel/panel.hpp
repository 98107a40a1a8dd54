// The features that were drawn for one depth of a tree, copied from the table's columns into strips
// that are stored by row (kernels.hpp has the terms).
//
// If every feature is drawn, only their order changes from one depth to the next. Then the whole
// table is copied once, in its own order, and all threads share that.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "base/parallel.hpp"
#include "split/panel/kernels.hpp"
#include "split/problem.hpp"

namespace gapforest::split {

// One for each thread.
class Panel {
 public:
  // Only a sparse matrix can have wider codes, and only for random cuts.
  static bool can_hold(const data::Table& table) { return table.width <= 2; }

  // For Problem::whole_panel.
  static Buffer<std::uint8_t> copy_all_features(const Problem& problem, const Execution& execution);

  // Cells take one byte. But random cuts are not refined, so for them the cells are the codes.
  explicit Panel(const Problem& problem);

  // The nodes at this depth have `n_rows` rows in all. If the draw is that of the last call, what
  // was copied then is kept.
  void start_depth(Span<const FeatureId> drawn, std::size_t n_rows);

  // By column of the panel. Strip s has the columns from s * kStripWidth on.
  [[nodiscard]] const std::vector<FeatureId>& features() const { return features_; }
  // The place of a column's feature in the draw.
  [[nodiscard]] std::size_t place_of(std::size_t column) const {
    return places_.empty() ? column : places_[column];
  }

  // Its cells are valid for `rows` at least.
  Strip strip(std::size_t index, const NodeRows& rows);

  // Copies the codes that `rows` have in a column. Its strip must be valid for them.
  void read(std::size_t column, const NodeRows& rows, Code* codes) const;

  [[nodiscard]] CellMap map_of(FeatureId feature) const;

  // Whether rows with one cell may differ in value.
  [[nodiscard]] bool merges_values(FeatureId feature) const {
    return table_->columns[feature].merges_values || map_of(feature).shift > 0;
  }

 private:
  void find_sources();
  void choose_all_features(std::size_t n_features);
  [[nodiscard]] Strip strip_at(std::size_t index) const;

  const data::Table* table_;
  const PanelKernels* kernels_;
  std::size_t cell_width_;
  std::size_t strip_bytes_;
  std::vector<FeatureId> features_;
  std::vector<StripSource> sources_;
  // By column, and only if the cells are the problem's whole panel.
  std::vector<std::int32_t> places_;
  // If not, each node copies its own rows.
  bool has_all_rows_ = false;
  Buffer<std::uint8_t> own_cells_;
  std::uint8_t* cells_ = nullptr;
};

}  // namespace gapforest::split
