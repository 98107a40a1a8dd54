// The router for many dense rows. It spends time on preparation to make each step of a walk cheap:
//
//   1. A few thousand rows become integer keys in the order of their values (key_table.hpp).
//   2. A few trees at a time are packed into nodes that compare such keys (trees.hpp).
//   3. Each tree's most visited splits are applied to 256 rows at once, with vectors (kernels.hpp).
//   4. From there, each row walks to its leaf without a branch (walker.hpp).
#pragma once

#include "predict/route_job.hpp"

namespace gapforest::predict {

// Whether the packed router can do the job, and its preparation is likely to pay.
bool suits_packed(const RouteJob& job);

void route_packed(const RouteJob& job);

}  // namespace gapforest::predict
