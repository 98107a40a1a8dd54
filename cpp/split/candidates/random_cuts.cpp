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

bool sends_missing_right(Rng& rng) { return rng.below(2) != 0; }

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
    Drawing drawing{feature, batch[j], 0, rng_of(feature)};
    drawn_[j] = draw_singly(drawing);
    batch.cuts[j] = drawing.cut;
    batch.lows[j] = drawing.column.range.low;
    batch.highs[j] = drawing.column.range.high;
    varying |= std::isnan(drawn_[j].threshold) ? 0 : only(j);
  });
  return varying;
}

RandomCuts::Drawn RandomCuts::draw_from_ranges(Batch& batch, ColumnSet columns, ColumnSet missing) {
  const ColumnSet varying = columns & kernels_->wider_than(batch, 0);
  Drawn drawn{};
  if (has_grid_codes_) {
    kernels_->cut_at_random(batch, static_cast<std::uint32_t>(seed_));
    drawn.have_cuts = varying & kernels_->wider_than(batch, kFewGridCodes - 1);
    for_each_column(columns & ~varying, [&](int j) {
      const data::Column& described = table_->columns[batch.features[j]];
      drawn.need_codes |= may_hide_values(described, batch.lows[j]) ? only(j) : 0;
    });
  } else {
    // A cut that is not on the grid takes a random number before the side of NaN does.
    drawn.have_cuts = varying & (cut_all_codes(batch, varying) | ~missing);
  }
  drawn.need_codes |= (varying | missing) & ~drawn.have_cuts;
  for_each_column(missing & drawn.have_cuts, [&](int j) {
    Rng rng = rng_of(batch.features[j]);
    drawn.missing_right |= sends_missing_right(rng) ? only(j) : 0;
  });
  return drawn;
}

// Gives the cuts that cut_codes would, in three short loops of which the second is vectorised.
// Returns the columns whose thresholds lie on the grid.
ColumnSet RandomCuts::cut_all_codes(Batch& batch, ColumnSet columns) {
  on_grid_.n_columns = batch.n_columns;
  std::copy_n(batch.features, kMaxBatch, on_grid_.features);
  for_each_column(columns, [&](int j) {
    const FeatureId feature = batch.features[j];
    on_grid_.lows[j] = table_->grids[feature].code_of(value_of(feature, batch.lows[j]));
    on_grid_.highs[j] = table_->grids[feature].code_of(value_of(feature, batch.highs[j]));
  });
  kernels_->cut_at_random(on_grid_, static_cast<std::uint32_t>(seed_));
  const ColumnSet wide = kernels_->wider_than(on_grid_, kFewGridCodes - 1);
  for_each_column(columns, [&](int j) {
    const FeatureId feature = batch.features[j];
    const data::CodeRange range{batch.lows[j], batch.highs[j]};
    const double threshold = contains(wide, j) ? table_->grids[feature].upper_edge(on_grid_.cuts[j])
                                               : threshold_for(feature, range);
    batch.cuts[j] = code_below(threshold, feature, range);
  });
  return wide;
}

double RandomCuts::threshold_for(FeatureId feature, data::CodeRange range) const {
  Drawing drawing{feature, {}, 0, rng_of(feature)};
  return cut_codes(range, drawing);
}

// These two are for counts and ranks.
inline double RandomCuts::value_of(FeatureId feature, Code code) const {
  const bool is_count = table_->columns[feature].coding == data::Coding::counts;
  return is_count ? code : table_->values[feature][code];
}

// The greatest code that goes left. `threshold` lies within the values of `range`.
inline Code RandomCuts::code_below(double threshold, FeatureId feature,
                                   data::CodeRange range) const {
  if (table_->columns[feature].coding == data::Coding::counts) return static_cast<Code>(threshold);
  const double* values = &table_->values[feature][range.low];
  const auto goes_left = [=](int i) { return values[i] <= threshold; };
  return range.low + partition_point(range.high - range.low, goes_left) - 1;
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
  } else if (!sends_missing_right(drawing.rng)) {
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
  if (has_grid_codes_) {
    drawing.cut = cut_grid(present.low, present.high);
    return grid.upper_edge(drawing.cut);
  }
  const double low = value_of(feature, present.low);
  const double high = value_of(feature, present.high);
  const data::CodeRange codes{grid.code_of(low), grid.code_of(high)};
  const double threshold = codes.high - codes.low < kFewGridCodes
                               ? between(low, high, drawing.rng.uniform())
                               : grid.upper_edge(cut_grid(codes.low, codes.high));
  drawing.cut = code_below(threshold, feature, present);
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
