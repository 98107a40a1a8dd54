// Time to an event, with censoring (Ishwaran, Kogalur, Blackstone and Lauer 2008).
//
// Only the order of the times matters, so a row's one target is its "stage": r if its event came at
// the r-th distinct event time of the training data, and r + 1/2 if it was censored at or after
// that time, but before the next. Rows are kept latest first, so those at risk at any time are a
// prefix, and no node sorts anything or depends on the number of event times.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "task/task.hpp"

namespace gapforest::task {

struct SurvivalOptions {
  std::size_t n_event_times = 0;
  // Whether the responses keep the weights of the bag, as a limit on a leaf's weight needs.
  bool keeps_weights = false;
};

// The number, from 1, of the last event time at which the row was at risk; 0 if there is none.
inline std::int32_t last_event_time(double stage) { return static_cast<std::int32_t>(stage); }
inline bool is_event(double stage) { return stage == last_event_time(stage); }

// Throws unless the targets are one column of stages.
void validate_stages(const Targets& targets, std::size_t n_event_times);

// Sorts stably by falling stage.
std::vector<RowId> latest_first(std::vector<RowId> rows, const Targets& stages);

// The steps of the Nelson-Aalen estimate, for rows that come latest first. The last row of each
// event time gets the weight of that time's events over the weight at risk; all others get 0.
void hazard_steps(const double* stages, const double* weights, std::size_t count, double* steps);

// Splits maximise the log-rank statistic. A leaf predicts its risk: its Nelson-Aalen hazard, summed
// over all the event times.
std::unique_ptr<Task> make_survival(const ResponseFormat& format, SurvivalOptions options);

}  // namespace gapforest::task
