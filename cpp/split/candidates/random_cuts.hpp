// The thresholds of extra trees: uniform between a feature's least and greatest value in the node.
//
// A threshold is rounded to an edge of the feature's data::Grid, so that the codes are enough to
// divide the rows. Only where the node spans too few cells of the grid are the values themselves
// read. The draw depends on the node's seed and the feature alone, and every coding of the table
// gives the same thresholds.
#pragma once

#include <array>

#include "base/buffer.hpp"
#include "base/random.hpp"
#include "split/kernels.hpp"
#include "split/problem.hpp"

namespace gapforest::split {

struct RandomCut {
  // NaN if the feature is constant; infinite if the cut separates NaN from all else.
  double threshold;
  // As in Candidate.
  Code missing;
};

class RandomCuts {
 public:
  explicit RandomCuts(const data::Table& table);

  void start_node(const NodeRows& rows, Rng& rng) {
    rows_ = &rows;
    seed_ = rng.bits();
  }

  // Sets the cuts of `columns`, and may recode them. Returns those that are not constant.
  ColumnSet draw(Batch& batch, ColumnSet columns);

  // For one of those, until the next draw.
  [[nodiscard]] RandomCut describe(const Batch& batch, int j) const {
    if (contains(drawn_singly_, j)) return drawn_[j];
    return {table_->grids[batch.features[j]].upper_edge(batch.cuts[j]), data::kNoCode};
  }

  struct Drawn {
    ColumnSet have_cuts;
    // Those that span too few cells of the grid. The columns in neither set are constant.
    ColumnSet need_codes;
    // Those of `have_cuts` that send NaN right.
    ColumnSet missing_right;
  };

  // Sets the cuts that `draw` would, as far as the ranges of `columns` tell; it reads no codes.
  // The columns of `missing` also hold NaN, which their ranges leave out.
  Drawn draw_from_ranges(Batch& batch, ColumnSet columns, ColumnSet missing);
  // The threshold of a column that it gave a cut.
  [[nodiscard]] double threshold_for(FeatureId feature, data::CodeRange range) const;

 private:
  // One column, while its cut is drawn.
  struct Drawing {
    FeatureId feature;
    NodeColumn column;
    Code cut;
    Rng rng;
  };

  [[nodiscard]] Rng rng_of(FeatureId feature) const { return {seed_ + feature, Stream::splits}; }
  ColumnSet cut_all_codes(Batch& batch, ColumnSet columns);
  [[nodiscard]] double value_of(FeatureId feature, Code code) const;
  [[nodiscard]] Code code_below(double threshold, FeatureId feature, data::CodeRange range) const;
  RandomCut draw_singly(Drawing& drawing);
  double cut_codes(data::CodeRange present, Drawing& drawing) const;
  double cut_values(Drawing& drawing);

  // Scratch space: the ranges and cuts of a batch, in the codes of the grids.
  Batch on_grid_{};
  const data::Table* table_;
  const Kernels* kernels_;
  const NodeRows* rows_ = nullptr;
  std::uint64_t seed_ = 0;
  // Whether the table's codes are those of the grids. That holds for all its columns, or for none.
  bool has_grid_codes_;
  // The columns that the vector kernel could not serve, and their cuts.
  ColumnSet drawn_singly_ = 0;
  std::array<RandomCut, kMaxBatch> drawn_{};
  Buffer<double> values_;
};

}  // namespace gapforest::split
