// Prepares the targets of a fit, and chooses its task. No other file knows which tasks there are.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/targets.hpp"
#include "model/sampling.hpp"
#include "task/classification.hpp"
#include "task/survival.hpp"
#include "task/task.hpp"

namespace gapforest::task {

// The targets of the rows of an encoded table, in its order.
struct TableTargets {
  ResponseFormat format;
  // Without values if labels are implicit.
  Targets targets;
  // Empty unless labels are implicit.
  ImplicitLabels labels;
  std::optional<SurvivalOptions> survival;
};

// Throws unless `criterion` suits the targets. The result has explicit labels.
ResponseFormat response_format(const Targets& targets, Criterion criterion,
                               const std::optional<SurvivalOptions>& survival,
                               const model::Sampling& sampling);

// Puts `rows` in the order that the table is to have.
std::vector<RowId> order_rows(std::vector<RowId> rows, const Targets& targets,
                              const ResponseFormat& format,
                              const std::optional<SurvivalOptions>& survival);

// Row i of the result is row rows[i] of `targets`.
TableTargets select_targets(const Targets& targets, const std::vector<RowId>& rows,
                            const ResponseFormat& format,
                            const std::optional<SurvivalOptions>& survival);

// `targets` must outlive the result.
std::unique_ptr<Task> make_task(const TableTargets& targets);

}  // namespace gapforest::task
