// Isolation forests' scores, as the prediction of an ordinary regression forest.
#pragma once

#include "model/forest.hpp"

namespace gapforest::predict {

// c(n) of Liu, Ting and Zhou: the mean depth at which a random tree isolates one of n rows.
double expected_depth(double n);

// The same trees, with leaves that predict their isolation path length relative to the expected
// one: (depth + c(draws in the leaf)) / c(max_samples), or 1 if the divisor is 0. Dividing in the
// leaf makes a forest of single leaves predict exactly 1.
model::Forest with_path_lengths(const model::Forest& forest, std::size_t max_samples);

}  // namespace gapforest::predict
