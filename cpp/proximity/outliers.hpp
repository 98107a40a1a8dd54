// The sums behind Breiman's outlier scores, in a time that does not grow with the size of the
// leaves.
#pragma once

#include <cstdint>
#include <vector>

#include "proximity/queries.hpp"

namespace gapforest::proximity {

// By query: its sum of squared proximities to the other training rows of the class that `classes`
// gives for it, or NaN if no tree takes part. With the OOB kind, large leaves make this
// quadratic, and it may throw TooLarge.
std::vector<double> squared_proximity_to_class(const Queries& queries,
                                               Span<const std::int32_t> classes,
                                               const Execution& execution);

}  // namespace gapforest::proximity
