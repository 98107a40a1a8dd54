#pragma once

#include "base/parallel.hpp"

namespace gapforest::base {

// For one of several loops of a call: its progress runs from `start` to `stop` of the whole.
inline Execution part_of(const Execution& execution, double start, double stop) {
  Execution part = execution;
  if (execution.progress) {
    part.progress = [progress = execution.progress, start, stop](double share) {
      progress(start + (share * (stop - start)));
    };
  }
  return part;
}

}  // namespace gapforest::base
