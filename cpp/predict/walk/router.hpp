// The router that needs no preparation, and takes every kind of input and split. It interleaves
// many walks on the stored trees (interleave.hpp), in one of two orders:
//
//   by tree   a block of rows goes through one tree after another, so both stay in the cache
//   by row    one row goes through all trees at once; for few rows, or rows so wide that a block
//             holds few
#pragma once

#include "predict/route_job.hpp"

namespace gapforest::predict {

void route_walking(const RouteJob& job);

}  // namespace gapforest::predict
