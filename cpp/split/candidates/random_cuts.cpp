#include "split/candidates/random_cuts.hpp"

#include <algorithm>
#include <cmath>

#include "base/search.hpp"
#include "split/candidates/missing.hpp"
#include "split/rule.hpp"

namespace gapforest::split {
namespace {

// If a node spans fewer codes of a grid, their edges are too few to stand for a uniform draw.
constexpr Code kFewGridCodes = 8;

// Whether rows that all have `code` may differ in value.
bool may_hide_values(const data::Column& column, Code code) {
  return column.merges_values && code != column.zero_code;
}

}  // namespace

RandomCuts::RandomCuts(const data::Table& table)
    : table_(&table),
      kernels_(&simd::chosen_kernels<Kernels>()),
      has_grid_codes_(!table_->columns.empty() && table_->columns[0].coding == data::Coding::grid) {
}

ColumnSet RandomCuts::draw(Batch& batch, ColumnSet columns) {
  ColumnSet varying = 0;
  if (has_grid_codes_) {
    kernels_->cut_at_random(batch, static_cast<std::uint32_t>(seed_));
    varying = columns & kernels_->wider_than(batch, kFewGridCodes - 1) &
              ~kernels_->starting_at_missing(batch);
    drawn_singly_ = columns & ~varying;
  } else {
    drawn_singly_ = columns & kernels_->wider_than(batch, 0);
  }
  for_each_column(drawn_singly_, [&](int j) {
    const FeatureId feature = batch.features[j];
    Drawing drawing{feature, batch[j], 0, Rng(seed_ + feature, Stream::splits)};
    drawn_[j] = draw_singly(drawing);
    batch.cuts[j] = drawing.cut;
    batch.lows[j] = drawing.column.range.low;
    batch.highs[j] = drawing.column.range.high;
    varying |= std::isnan(drawn_[j].threshold) ? 0 : only(j);
  });
  return varying;
}

RandomCuts::Drawn RandomCuts::draw_from_ranges(Batch& batch, ColumnSet columns,
                                               ColumnSet may_miss) const {
  const ColumnSet varying = columns & kernels_->wider_than(batch, 0);
  const ColumnSet missing = may_miss & kernels_->starting_at_missing(batch);
  Drawn drawn{varying & ~missing, varying & missing};
  if (!has_grid_codes_) {
    for_each_column(drawn.have_cuts, [&](int j) {
      const FeatureId feature = batch.features[j];
      Drawing drawing{feature, {}, 0, Rng(seed_ + feature, Stream::splits)};
      cut_codes({batch.lows[j], batch.highs[j]}, drawing);
      batch.cuts[j] = drawing.cut;
    });
    return drawn;
  }
  kernels_->cut_at_random(batch, static_cast<std::uint32_t>(seed_));
  drawn.have_cuts &= kernels_->wider_than(batch, kFewGridCodes - 1);
  drawn.need_codes = varying & ~drawn.have_cuts;
  for_each_column(columns & ~varying & ~missing, [&](int j) {
    const data::Column& described = table_->columns[batch.features[j]];
    drawn.need_codes |= may_hide_values(described, batch.lows[j]) ? only(j) : 0;
  });
  return drawn;
}

RandomCut RandomCuts::draw_singly(Drawing& drawing) {
  NodeColumn& column = drawing.column;
  const data::Column& described = table_->columns[drawing.feature];
  const bool has_missing = holds_missing(described, column);
  data::CodeRange present = column.range;
  if (has_missing) {
    if (present.high == data::kMissingCode) return {kNaN, data::kNoCode};
    present.low = lowest_present(*kernels_, column);
  }
  double threshold = kNaN;
  if (has_grid_codes_ && present.high - present.low < kFewGridCodes) {
    if (present.low < present.high || may_hide_values(described, present.low)) {
      threshold = cut_values(drawing);
    }
  } else if (present.low < present.high) {
    threshold = cut_codes(present, drawing);
  }
  if (!has_missing) return {threshold, data::kNoCode};

  // NaN goes to a random side; or right by itself, if all other values are the same.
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

// Sets the cut from the codes alone, and returns its threshold. `present` is the range of the codes
// other than that of NaN, and has more than one.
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

// Draws a threshold from the values themselves, and recodes the column by the side that each row
// goes to. Returns NaN if the values are all the same.
double RandomCuts::cut_values(Drawing& drawing) {
  const NodeRows& rows = *rows_;
  NodeColumn& column = drawing.column;
  constexpr Code kLeft = data::kMissingCode + 1;
  double* values = values_.at_least(rows.count);
  double low = kInfinity;
  double high = -kInfinity;
  for (int i = 0; i < rows.count; ++i) {
    values[i] = table_->value(rows.numbers[i], drawing.feature);
    // With the arguments in this order, both ignore NaN.
    low = std::min(low, values[i]);
    high = std::max(high, values[i]);
  }
  if (low == high) return kNaN;
  const double threshold = between(low, high, drawing.rng.uniform());
  for (int i = 0; i < rows.count; ++i) {
    column.codes[i] = std::isnan(values[i]) ? data::kMissingCode
                                            : kLeft + static_cast<Code>(values[i] > threshold);
  }
  column.range = {std::min(column.range.low, kLeft), kLeft + 1};
  drawing.cut = kLeft;
  return threshold;
}

}  // namespace gapforest::split
