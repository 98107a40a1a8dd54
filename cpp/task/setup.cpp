#include "task/setup.hpp"

#include <numeric>
#include <utility>

#include "task/regression.hpp"

namespace gapforest::task {
namespace {

// By class, how many of `rows` have that class or a lower one.
std::vector<RowId> cumulative_class_counts(const Targets& targets, const std::vector<RowId>& rows) {
  std::vector<RowId> counts(targets.outputs.n_slots());
  for (const RowId row : rows) ++counts[targets.slot(row, 0)];
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return counts;
}

}  // namespace

ResponseFormat response_format(const Targets& targets, Criterion criterion,
                               const std::optional<SurvivalOptions>& survival,
                               const model::Sampling& sampling) {
  // The screen sums weights in 32 bits.
  constexpr double kMaxWholeWeight = 1U << 30U;
  // With repeats, the screen rounds a response before it multiplies by the weight. That keeps
  // enough precision only while the total weight is small.
  constexpr double kMaxRepeats = 1U << 18U;
  ResponseFormat format{criterion, targets.outputs};
  require(format.has_labels() == targets.outputs.is_classification &&
              (!survival || criterion == Criterion::squared_error),
          "The criterion does not suit the targets.");
  if (survival) validate_stages(targets, survival->n_event_times);
  if (survival && !survival->keeps_weights) return format;
  format.has_whole_weights = sampling.has_whole_weights(kMaxWholeWeight);
  format.weights_are_repeats =
      sampling.scheme() == model::Scheme::all_rows && sampling.has_whole_weights(kMaxRepeats);
  return format;
}

std::vector<RowId> order_rows(std::vector<RowId> rows, const Targets& targets,
                              const ResponseFormat& format,
                              const std::optional<SurvivalOptions>& survival) {
  if (survival) return latest_first(std::move(rows), targets);
  if (!format.is_sorted_by_class()) return rows;
  // A stable counting sort.
  std::vector<RowId> ends = cumulative_class_counts(targets, rows);
  std::vector<RowId> sorted(rows.size());
  for (auto row = rows.rbegin(); row != rows.rend(); ++row) {
    sorted[--ends[targets.slot(*row, 0)]] = *row;
  }
  return sorted;
}

TableTargets select_targets(const Targets& targets, const std::vector<RowId>& rows,
                            const ResponseFormat& format,
                            const std::optional<SurvivalOptions>& survival) {
  TableTargets selected{format, {targets.outputs, rows.size(), {}}, {}, survival};
  if (format.labels_are_implicit) {
    selected.labels.class_ends = cumulative_class_counts(targets, rows);
    if (targets.outputs.n_slots() > ImplicitLabels::kFewClasses) {
      for (const RowId row : rows) selected.labels.by_row.push_back(targets.slot(row, 0));
    }
    return selected;
  }
  std::vector<double>& values = selected.targets.values;
  values.reserve(rows.size() * targets.outputs.count());
  for (const RowId row : rows) {
    for (std::size_t output = 0; output < targets.outputs.count(); ++output) {
      values.push_back(targets.value(row, output));
    }
  }
  return selected;
}

std::unique_ptr<Task> make_task(const TableTargets& targets) {
  if (targets.survival) return make_survival(targets.format, *targets.survival);
  if (targets.format.has_labels()) return make_classification(targets.format, targets.labels);
  return make_regression(targets.format);
}

}  // namespace gapforest::task
