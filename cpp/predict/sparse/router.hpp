// The router for many sparse rows. Nearly all the rows at a split hold zero and go the same way, so
// a block of rows is partitioned down each tree, as in training, and a split moves only the rows
// that its column stores. The cost follows the stored cells, not rows x depth.
#pragma once

#include "predict/route_job.hpp"

namespace gapforest::predict {

// Whether the sparse router can do the job, and is likely to be faster than walking.
bool suits_sparse(const RouteJob& job);

void route_sparse(const RouteJob& job);

}  // namespace gapforest::predict
