#pragma once

#include <memory>
#include <vector>

#include "task/task.hpp"

namespace gapforest::task {

// A leaf predicts the weighted share of each class. Monotonic constraints apply to the share of
// class 1. `class_ends` is as in TableTargets. Both arguments must outlive the result.
std::unique_ptr<Task> make_classification(const ResponseFormat& format,
                                          const std::vector<RowId>& class_ends);

}  // namespace gapforest::task
