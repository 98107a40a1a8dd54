// The thresholds of extra trees: uniform between a column's least and greatest value in the node.
// They lie at the ends of rough codes, so that those codes are enough to route the rows. Only where
// that would be too coarse do the values themselves count. Every coding gives the same thresholds.
#pragma once

#include <algorithm>

#include "base/buffer.hpp"
#include "base/random.hpp"
#include "data/rough_code.hpp"
#include "split/sample.hpp"

namespace gapforest {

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
  explicit RandomCuts(const Problem& problem) : table_(&problem.table), kernels_(problem.kernels) {}

  // Sets the cut of `column`, whose codes it may change.
  RandomCut draw(FeatureId feature, const NodeRows& node, NodeColumn& column, Rng& rng) {
    const auto [low, high] = column.range;
    const Column& described = table_->columns[feature];
    if (low == high && !described.merges_values) return {kNaN, kNoCode};
    if (described.coding != Coding::rough || low == kMissingCode || high - low < kFewRoughCodes) {
      return draw_with_care(feature, node, column, rng);
    }
    column.cut = rough_cut(column.range, rng.uniform());
    return {greatest_value(column.cut), kNoCode};
  }

 private:
  // Fewer than this would leave too few thresholds to call them uniform.
  static constexpr Code kFewRoughCodes = 32;

  static Code rough_cut(CodeRange range, double share) {
    const double value = between(least_value(range.low), least_value(range.high), share);
    return rough_code(value);
  }

  RandomCut draw_with_care(FeatureId feature, const NodeRows& node, NodeColumn& column, Rng& rng);
  double cut_codes(FeatureId feature, CodeRange present, NodeColumn& column, Rng& rng) const;
  double cut_values(FeatureId feature, const NodeRows& node, NodeColumn& column, Rng& rng);

  const Table* table_;
  const Kernels* kernels_;
  Buffer<double> values_;
};

}  // namespace gapforest
