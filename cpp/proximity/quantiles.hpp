// Quantiles of the training targets under RF-GAP weights.
#pragma once

#include <vector>

#include "proximity/queries.hpp"

namespace gapforest::proximity {

// Queries x levels x outputs: the smallest target whose cumulative weight reaches the level, or NaN
// for a query without proximities. Levels rise, from 0 to 1. Targets without weight are never
// chosen.
std::vector<double> weighted_quantiles(const Queries& queries, const Targets& targets,
                                       Span<const double> levels, const Execution& execution);

}  // namespace gapforest::proximity
