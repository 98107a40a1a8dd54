#include "split/candidates/projector.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gapforest::split {
namespace {

// How many rows of the table have each code.
std::vector<double> counts_by_code(const data::Table& table, std::size_t feature) {
  std::vector<double> counts(table.values[feature].size());
  const std::size_t n_rows = table.n_rows();
  if (table.columns[feature].has_entries) {
    const Span<const data::Entry> entries = table.entries_of(feature);
    for (const data::Entry entry : entries) ++counts[entry.code];
    if (entries.size < n_rows) {
      counts[table.columns[feature].zero_code] = static_cast<double>(n_rows - entries.size);
    }
    return counts;
  }
  const bool is_by_column = table.by_column.size() > 0;
  table.visit(is_by_column ? table.by_column : table.by_row, [&](const auto* codes) {
    codes += is_by_column ? feature * table.column_stride() : feature;
    const std::size_t step = is_by_column ? 1 : table.row_stride;
    for (std::size_t row = 0; row < n_rows; ++row) ++counts[codes[row * step]];
  });
  return counts;
}

double standard_scale(const data::Table& table, std::size_t feature) {
  const std::vector<double>& values = table.values[feature];
  const auto first = static_cast<Code>(table.columns[feature].has_missing);
  const auto last = static_cast<Code>(values.size()) - 1;
  if (last <= first) return 0;
  const std::vector<double> counts = counts_by_code(table, feature);
  const double n_present = std::accumulate(counts.begin() + first, counts.end(), 0.0);
  // In units of the largest value, so that squares neither overflow nor vanish.
  const double unit = std::max(std::abs(values[first]), std::abs(values[last]));
  double mean = 0;
  for (Code code = first; code <= last; ++code) mean += counts[code] * (values[code] / unit);
  mean /= n_present;
  double squares = 0;
  for (Code code = first; code <= last; ++code) {
    const double distance = (values[code] / unit) - mean;
    squares += counts[code] * distance * distance;
  }
  const double scale = 1 / (std::sqrt(squares / n_present) * unit);
  return std::isfinite(scale) ? scale : 0;
}

}  // namespace

std::vector<double> standard_scales(const Problem& problem, const Execution& execution) {
  const data::Table& table = problem.table;
  std::vector<double> scales(table.columns.size());
  // Derived columns keep a scale of 0, and so compete by themselves: a sum would blur a weekday.
  parallel_blocks(execution, {problem.n_features(), 1},
                  [&](std::size_t feature, std::size_t /*end*/) {
                    if (problem.options.is_categorical(feature)) return;
                    scales[feature] = standard_scale(table, feature);
                  });
  return scales;
}

void Projector::set_partners(const std::vector<FeatureId>& features) {
  partners_.clear();
  std::copy_if(features.begin(), features.end(), std::back_inserter(partners_),
               [&](FeatureId feature) { return problem_->scales[feature] > 0; });
}

std::optional<model::Projection> Projector::draw(FeatureId lead, Rng& rng) {
  if (problem_->scales[lead] == 0 || partners_.size() < 2) return std::nullopt;
  model::Projection projection{{lead, lead, lead}, {problem_->scales[lead], 0, 0}};
  const std::size_t n_terms = std::min(partners_.size(), model::Projection::kTerms);
  rng.shuffle_front(Span<FeatureId>{partners_.data(), partners_.size()}, n_terms);
  auto partner = partners_.begin();
  for (std::size_t term = 1; term < n_terms; ++term, ++partner) {
    if (*partner == lead) ++partner;
    projection.features[term] = *partner;
    projection.weights[term] = (rng.below(2) == 0 ? 1 : -1) * problem_->scales[*partner];
  }
  return projection;
}

const double* Projector::values(const model::Projection& projection, const NodeRows& rows) {
  const auto& features = projection.features;
  reader_.start_node(rows);
  const Batch& batch = reader_.read({features.data(), features.size()});
  double* sums = values_.at_least(rows.count);
  // Exactly the operations of Projection::of, so that prediction sends these rows the same way.
  std::fill_n(sums, rows.count, 0.0);
  for (std::size_t term = 0; term < model::Projection::kTerms; ++term) {
    const double* by_code = problem_->table.values[features[term]].data();
    for (int i = 0; i < rows.count; ++i) {
      sums[i] += projection.weights[term] * by_code[batch.codes[term][i]];
    }
  }
  return sums;
}

void Projector::encode(const model::Projection& projection, const NodeRows& rows, Code* codes) {
  constexpr double kSteps = 1U << 29U;
  const double* sums = values(projection, rows);
  double low = kInfinity;
  double high = -kInfinity;
  for (int i = 0; i < rows.count; ++i) {
    // With the arguments in this order, both ignore NaN.
    low = std::min(low, sums[i]);
    high = std::max(high, sums[i]);
  }
  const double scale = std::isfinite(kSteps / (high - low)) ? kSteps / (high - low) : 0;
  for (int i = 0; i < rows.count; ++i) {
    codes[i] =
        std::isnan(sums[i]) ? data::kMissingCode : 1 + static_cast<Code>((sums[i] - low) * scale);
  }
}

}  // namespace gapforest::split
