// The thresholds of extra trees: uniform between a column's least and greatest value in the node.
// They lie on the column's Grid, so that its codes are enough to route the rows. Only where that
// would be too coarse do the values themselves count. Every coding gives the same thresholds.
#pragma once

#include <array>

#include "base/buffer.hpp"
#include "base/random.hpp"
#include "split/sample.hpp"

namespace gapforest::split {

// A threshold that sends `low` left and `high` right, even if they are huge or adjacent.
inline double between(double low, double high, double share) {
  const double threshold = (low * (1 - share)) + (high * share);
  return threshold >= low && threshold < high ? threshold : low;
}

struct RandomCut {
  // NaN if the column is constant; infinite if the cut sets NaN against all else.
  double threshold;
  // The code that NaN was given, or kNoCode.
  Code missing;
};

class RandomCuts {
 public:
  explicit RandomCuts(const Problem& problem);

  void start_node(const NodeRows& node, Rng& rng) {
    node_ = &node;
    seed_ = rng.bits();
  }

  // Sets the cuts of `columns`, whose codes it may change. Returns those that are not constant.
  ColumnSet draw(Batch& batch, ColumnSet columns);

  // For one of those, until the next draw.
  [[nodiscard]] RandomCut describe(const Batch& batch, int j) const {
    if (contains(by_hand_, j)) return drawn_[j];
    return {table_->grids[batch.features[j]].upper_edge(batch.cuts[j]), data::kNoCode};
  }

 private:
  // One column, while its cut is drawn.
  struct Drawing {
    FeatureId feature;
    NodeColumn column;
    Code cut;
    Rng rng;
  };

  RandomCut draw_by_hand(Drawing& drawing);
  double cut_codes(data::CodeRange present, Drawing& drawing) const;
  double cut_values(Drawing& drawing);

  const data::Table* table_;
  const Kernels* kernels_;
  bool is_gridded_;
  const NodeRows* node_ = nullptr;
  std::uint64_t seed_ = 0;
  // The columns that vectors could not serve, and their cuts.
  ColumnSet by_hand_ = 0;
  std::array<RandomCut, kMaxBatch> drawn_{};
  Buffer<double> values_;
};

}  // namespace gapforest::split
