#pragma once

#include <vector>

#include "data/table.hpp"
#include "split/options.hpp"
#include "task/responses.hpp"

namespace gapforest::split {

using task::NodeRows;
using task::Responses;

// What the split searches of all threads share. None of them changes it.
struct Problem {
  data::Table table;
  task::ResponseFormat format;
  SplitOptions options;
  // Only for oblique splits: by feature, one over its standard deviation.
  std::vector<double> scales;
};

}  // namespace gapforest::split
