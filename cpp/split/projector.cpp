#include "split/projector.hpp"

#include <algorithm>
#include <cmath>

namespace gapforest {
namespace {

std::vector<double> counts_by_code(const Column& column, std::size_t n_rows) {
  std::vector<double> counts(column.n_codes());
  if (!column.has_codes()) {
    for (const Entry entry : column.entries) ++counts[entry.code];
    if (column.entries.size() < n_rows) {
      counts[column.zero_code] += static_cast<double>(n_rows - column.entries.size());
    }
  } else {
    column.codes.visit([&](const auto* codes) {
      for (std::size_t row = 0; row < n_rows; ++row) ++counts[codes[row] + column.codes.base];
    });
  }
  return counts;
}

double standard_scale(const Column& column, std::size_t n_rows) {
  const auto last = static_cast<Code>(column.n_codes() - 1);
  if (last < 2) return 0;
  const std::vector<double> counts = counts_by_code(column, n_rows);
  const double n_present = static_cast<double>(n_rows) - counts[kMissingCode];
  // In units of the largest value, so that squares neither overflow nor vanish.
  const double unit = std::max(std::abs(column.value(1)), std::abs(column.value(last)));
  double mean = 0;
  for (Code code = 1; code <= last; ++code) mean += counts[code] * (column.value(code) / unit);
  mean /= n_present;
  double squares = 0;
  for (Code code = 1; code <= last; ++code) {
    const double distance = (column.value(code) / unit) - mean;
    squares += counts[code] * distance * distance;
  }
  const double scale = 1 / (std::sqrt(squares / n_present) * unit);
  return std::isfinite(scale) ? scale : 0;
}

}  // namespace

std::vector<double> standard_scales(const Problem& problem, const Execution& execution) {
  const Table& table = problem.table;
  std::vector<double> scales(table.columns.size());
  parallel_blocks(execution, {scales.size(), 1}, [&](std::size_t feature, std::size_t /*end*/) {
    if (problem.options.is_categorical(feature)) return;
    scales[feature] = standard_scale(table.columns[feature], table.n_rows);
  });
  return scales;
}

void Projector::start_tree(const std::vector<FeatureId>& features) {
  partners_.clear();
  std::copy_if(features.begin(), features.end(), std::back_inserter(partners_),
               [&](FeatureId feature) { return problem_->scales[feature] > 0; });
}

std::optional<Projection> Projector::draw(FeatureId lead, Rng& rng) {
  if (problem_->scales[lead] == 0 || partners_.size() < 2) return std::nullopt;
  Projection projection{{lead, lead, lead}, {problem_->scales[lead], 0, 0}};
  const std::size_t n_terms = std::min(partners_.size(), Projection::kTerms);
  rng.shuffle_front(Span<FeatureId>{partners_.data(), partners_.size()}, n_terms);
  auto partner = partners_.begin();
  for (std::size_t term = 1; term < n_terms; ++term, ++partner) {
    if (*partner == lead) ++partner;
    projection.features[term] = *partner;
    projection.weights[term] = (rng.below(2) == 0 ? 1 : -1) * problem_->scales[*partner];
  }
  return projection;
}

const double* Projector::values(const Projection& projection, const NodeRows& node) {
  const auto& features = projection.features;
  reader_.start_node(node);
  const NodeColumn* columns = reader_.read({features.data(), features.size()}, false);
  double* sums = values_.at_least(node.count);
  // The very operations of Projection::of, so that prediction sends these rows the same way.
  std::fill_n(sums, node.count, 0.0);
  for (std::size_t term = 0; term < Projection::kTerms; ++term) {
    const Column& column = problem_->table.columns[features[term]];
    for (int i = 0; i < node.count; ++i) {
      sums[i] += projection.weights[term] * column.value(columns[term].codes[i]);
    }
  }
  return sums;
}

void Projector::encode(const Projection& projection, const NodeRows& node, Code* codes) {
  constexpr double kSteps = 1U << 29U;
  const double* sums = values(projection, node);
  double low = kInfinity;
  double high = -kInfinity;
  for (int i = 0; i < node.count; ++i) {
    // These pass over NaN.
    low = std::min(low, sums[i]);
    high = std::max(high, sums[i]);
  }
  const double scale = std::isfinite(kSteps / (high - low)) ? kSteps / (high - low) : 0;
  for (int i = 0; i < node.count; ++i) {
    codes[i] = std::isnan(sums[i]) ? kMissingCode : 1 + static_cast<Code>((sums[i] - low) * scale);
  }
}

}  // namespace gapforest
