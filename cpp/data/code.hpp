// The searches see each value as a code: a whole number that never falls as the value rises.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "base/types.hpp"

namespace gapforest::data {

using Code = std::int32_t;
// The code of NaN in a column that has any. In other columns, the lowest value may have this code.
constexpr Code kMissingCode = 0;
// Above every real code.
constexpr Code kNoCode = std::numeric_limits<Code>::max();

// Both ends are included.
struct CodeRange {
  Code low;
  Code high;
};

inline bool is_whole_below(double value, double limit) {
  return value >= 0 && value < limit && value == static_cast<Code>(value);
}

inline void require_level(double value) {
  require(std::isnan(value) || is_whole_below(value, kMaxLevels),
          "A categorical feature must hold level numbers.");
}

}  // namespace gapforest::data
