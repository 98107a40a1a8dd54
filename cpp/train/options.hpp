#pragma once

#include <cstddef>
#include <optional>

#include "base/targets.hpp"
#include "split/options.hpp"
#include "task/criterion.hpp"
#include "task/survival.hpp"

namespace gapforest::train {

// All the options of a tree. Those added here decide which nodes are split, and which are kept.
struct GrowOptions : split::SplitOptions {
  task::Criterion criterion = task::Criterion::squared_error;
  // Present if the targets are the stages of a survival forest.
  std::optional<task::SurvivalOptions> survival;
  std::size_t max_depth = split::kUnlimited;
  std::size_t max_leaf_nodes = split::kUnlimited;
  std::size_t min_samples_split = 2;
  double min_impurity_decrease = 0;
  double ccp_alpha = 0;
};

// Throws unless the options suit each other and the data. Lists by feature that are all zero are
// emptied, so that they cost nothing; the others gain a zero for each derived column.
GrowOptions checked(GrowOptions options, const Outputs& outputs, std::size_t n_columns);

}  // namespace gapforest::train
