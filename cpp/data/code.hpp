// The searches see each value as a code: a whole number that never falls as the value rises.
#pragma once

#include <cstdint>
#include <limits>

#include "base/types.hpp"

namespace gapforest {

using Code = std::int32_t;
// In a column that has NaN, its code. In others, that of the least value.
constexpr Code kMissingCode = 0;
constexpr Code kNoCode = std::numeric_limits<Code>::max();

struct CodeRange {
  Code low;
  Code high;
};

}  // namespace gapforest
