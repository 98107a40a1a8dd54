#include "split/random_cuts.hpp"

#include <cmath>

#include "split/bisect.hpp"

namespace gapforest {

RandomCut RandomCuts::draw_with_care(FeatureId feature, const NodeRows& node, NodeColumn& column,
                                     Rng& rng) {
  const Column& described = table_->columns[feature];
  const bool has_missing = described.has_missing && column.range.low == kMissingCode;
  CodeRange present = column.range;
  if (has_missing) {
    if (present.high == kMissingCode) return {kNaN, kNoCode};
    present.low =
        column.codes[kernels_->neighbours(column.codes, column.count, kMissingCode).right];
  }
  double threshold = kNaN;
  if (described.coding == Coding::rough && present.high - present.low < kFewRoughCodes) {
    if (present.low < present.high || described.merges_values) {
      threshold = cut_values(feature, node, column, rng);
    }
  } else if (present.low < present.high) {
    threshold = cut_codes(feature, present, column, rng);
  }
  if (!has_missing) return {threshold, kNoCode};

  if (std::isnan(threshold)) {
    threshold = kInfinity;
    column.cut = column.range.high;
  } else if (rng.below(2) == 0) {
    return {threshold, kMissingCode};
  }
  const Code missing = ++column.range.high;
  std::replace(column.codes, column.codes + column.count, kMissingCode, missing);
  return {threshold, missing};
}

// `present` spans the codes other than that of NaN, and more than one.
double RandomCuts::cut_codes(FeatureId feature, CodeRange present, NodeColumn& column,
                             Rng& rng) const {
  const double share = rng.uniform();
  const auto threshold_within = [=](double low, double high) {
    const CodeRange rough{rough_code(low), rough_code(high)};
    if (rough.high - rough.low < kFewRoughCodes) return between(low, high, share);
    return greatest_value(rough_cut(rough, share));
  };
  double threshold = 0;
  switch (table_->columns[feature].coding) {
    case Coding::rough:
      column.cut = rough_cut(present, share);
      threshold = greatest_value(column.cut);
      break;
    case Coding::counts:
      threshold = threshold_within(present.low, present.high);
      column.cut = static_cast<Code>(threshold);
      break;
    case Coding::ranks: {
      const double* values = &table_->values[feature][present.low];
      const int span = present.high - present.low;
      threshold = threshold_within(values[0], values[span]);
      const auto goes_left = [=](int i) { return values[i] <= threshold; };
      column.cut = present.low + count_leading(span, goes_left) - 1;
      break;
    }
  }
  return threshold;
}

// Unless the values are all the same, recodes the column by the side that each goes to.
double RandomCuts::cut_values(FeatureId feature, const NodeRows& node, NodeColumn& column,
                              Rng& rng) {
  constexpr Code kLeft = kMissingCode + 1;
  double* values = values_.at_least(node.count);
  double low = kInfinity;
  double high = -kInfinity;
  for (int i = 0; i < node.count; ++i) {
    values[i] = table_->value(node.rows[i], feature);
    // These pass over NaN.
    low = std::min(low, values[i]);
    high = std::max(high, values[i]);
  }
  if (low == high) return kNaN;
  const double threshold = between(low, high, rng.uniform());
  for (int i = 0; i < node.count; ++i) {
    column.codes[i] =
        std::isnan(values[i]) ? kMissingCode : kLeft + static_cast<Code>(values[i] > threshold);
  }
  column.range = {std::min(column.range.low, kLeft), kLeft + 1};
  column.cut = kLeft;
  return threshold;
}

}  // namespace gapforest
