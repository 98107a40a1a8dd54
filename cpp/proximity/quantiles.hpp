// Quantiles of the training targets under RF-GAP weights.
#pragma once

#include <vector>

#include "proximity/queries.hpp"

namespace gapforest::proximity {

// Queries x probabilities x outputs: the smallest target whose cumulative weight reaches the
// probability, or NaN for a query without proximities. The probabilities must rise, within 0 to 1.
// A target without weight is never chosen.
std::vector<double> weighted_quantiles(const Queries& queries, const Targets& targets,
                                       Span<const double> probabilities,
                                       const Execution& execution);

}  // namespace gapforest::proximity
