#pragma once

#include <cstdint>
#include <limits>

#include "base/types.hpp"

namespace gapforest {

// The rank of a value among its column's distinct values, from 1.
using Code = std::int32_t;
constexpr Code kMissingCode = 0;
constexpr Code kLeastCode = 1;
constexpr Code kNoCode = std::numeric_limits<Code>::max();

struct CodeRange {
  Code low;
  Code high;
};

}  // namespace gapforest
