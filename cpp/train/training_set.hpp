#pragma once

#include "split/problem.hpp"
#include "task/setup.hpp"
#include "train/options.hpp"

namespace gapforest::train {

// All that trees are grown from, but for their bags. Threads share it, and none changes it.
struct TrainingSet {
  const GrowOptions* options;
  // Both number the rows as the encoded table does.
  task::TableTargets targets;
  split::Problem problem;
};

}  // namespace gapforest::train
