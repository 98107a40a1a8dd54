#include "split/random_cuts.hpp"

#include <algorithm>
#include <cmath>

#include "base/search.hpp"

namespace gapforest::split {
namespace {

// A node that spans fewer codes of a grid has too few thresholds there.
constexpr Code kFewGridCodes = 8;

}  // namespace

// Either all columns are coded by their grids, or none.
RandomCuts::RandomCuts(const Problem& problem)
    : table_(&problem.table),
      kernels_(problem.kernels),
      is_gridded_(!table_->columns.empty() && table_->columns[0].coding == data::Coding::grid) {}

ColumnSet RandomCuts::draw(Batch& batch, ColumnSet columns) {
  ColumnSet varying = 0;
  if (is_gridded_) {
    kernels_->cut_at_random(batch, static_cast<std::uint32_t>(seed_));
    varying = columns & kernels_->spanning(batch, kFewGridCodes - 1) &
              ~kernels_->starting_at_missing(batch);
    by_hand_ = columns & ~varying;
  } else {
    by_hand_ = columns & kernels_->spanning(batch, 0);
  }
  for_each_column(by_hand_, [&](int j) {
    const FeatureId feature = batch.features[j];
    Drawing drawing{feature, batch[j], 0, Rng(seed_ + feature, Stream::splits)};
    drawn_[j] = draw_by_hand(drawing);
    batch.cuts[j] = drawing.cut;
    batch.lows[j] = drawing.column.range.low;
    batch.highs[j] = drawing.column.range.high;
    varying |= std::isnan(drawn_[j].threshold) ? 0 : only(j);
  });
  return varying;
}

RandomCut RandomCuts::draw_by_hand(Drawing& drawing) {
  NodeColumn& column = drawing.column;
  const data::Column& described = table_->columns[drawing.feature];
  const bool has_missing = described.has_missing && column.range.low == data::kMissingCode;
  data::CodeRange present = column.range;
  if (has_missing) {
    if (present.high == data::kMissingCode) return {kNaN, data::kNoCode};
    present.low =
        column.codes[kernels_->neighbours(column.codes, column.count, data::kMissingCode).right];
  }
  double threshold = kNaN;
  if (is_gridded_ && present.high - present.low < kFewGridCodes) {
    const bool may_hide_values = described.merges_values && present.low != described.zero_code;
    if (present.low < present.high || may_hide_values) threshold = cut_values(drawing);
  } else if (present.low < present.high) {
    threshold = cut_codes(present, drawing);
  }
  if (!has_missing) return {threshold, data::kNoCode};

  if (std::isnan(threshold)) {
    threshold = kInfinity;
    drawing.cut = column.range.high;
  } else if (drawing.rng.below(2) == 0) {
    return {threshold, data::kMissingCode};
  }
  const Code missing = ++column.range.high;
  std::replace(column.codes, column.codes + column.count, data::kMissingCode, missing);
  return {threshold, missing};
}

// `present` spans the codes other than that of NaN, and more than one.
double RandomCuts::cut_codes(data::CodeRange present, Drawing& drawing) const {
  const FeatureId feature = drawing.feature;
  const data::Grid& grid = table_->grids[feature];
  const auto cut_grid = [&](Code low, Code high) {
    return data::random_cut(low, high, feature, static_cast<std::uint32_t>(seed_));
  };
  const auto threshold_within = [&](double low, double high) {
    const data::CodeRange codes{grid.code_of(low), grid.code_of(high)};
    if (codes.high - codes.low < kFewGridCodes) return between(low, high, drawing.rng.uniform());
    return grid.upper_edge(cut_grid(codes.low, codes.high));
  };
  double threshold = 0;
  switch (table_->columns[feature].coding) {
    case data::Coding::grid:
      drawing.cut = cut_grid(present.low, present.high);
      threshold = grid.upper_edge(drawing.cut);
      break;
    case data::Coding::counts:
      threshold = threshold_within(present.low, present.high);
      drawing.cut = static_cast<Code>(threshold);
      break;
    case data::Coding::ranks: {
      const double* values = &table_->values[feature][present.low];
      const int span = present.high - present.low;
      threshold = threshold_within(values[0], values[span]);
      const auto goes_left = [=](int i) { return values[i] <= threshold; };
      drawing.cut = present.low + partition_point(span, goes_left) - 1;
      break;
    }
  }
  return threshold;
}

// Unless the values are all the same, recodes the column by the side that each goes to.
double RandomCuts::cut_values(Drawing& drawing) {
  const NodeRows& node = *node_;
  NodeColumn& column = drawing.column;
  constexpr Code kLeft = data::kMissingCode + 1;
  double* values = values_.at_least(node.count);
  double low = kInfinity;
  double high = -kInfinity;
  for (int i = 0; i < node.count; ++i) {
    values[i] = table_->value(node.rows[i], drawing.feature);
    // These pass over NaN.
    low = std::min(low, values[i]);
    high = std::max(high, values[i]);
  }
  if (low == high) return kNaN;
  const double threshold = between(low, high, drawing.rng.uniform());
  for (int i = 0; i < node.count; ++i) {
    column.codes[i] = std::isnan(values[i]) ? data::kMissingCode
                                            : kLeft + static_cast<Code>(values[i] > threshold);
  }
  column.range = {std::min(column.range.low, kLeft), kLeft + 1};
  drawing.cut = kLeft;
  return threshold;
}

}  // namespace gapforest::split
