#pragma once

#include <memory>

#include "task/task.hpp"

namespace gapforest::task {

// A leaf predicts, for each output, the constant that minimises the criterion.
std::unique_ptr<Task> make_regression(const ResponseFormat& format);

}  // namespace gapforest::task
