#pragma once

#include "base/parallel.hpp"
#include "base/targets.hpp"

namespace gapforest::oob {

// Harrell's C: of the pairs in which one row's event came while the other was still at risk, and
// had no event itself, the share in which the first has the higher risk. Risks within `tolerance`
// count half, and a pair weighs the product of its rows' weights. NaN if there is no such pair.
//
// task/survival.hpp defines a stage. Rows of weight 0 may have any risk.
double concordance(const Targets& stages, Span<const double> risks, Span<const double> weights,
                   double tolerance, const Execution& execution);

}  // namespace gapforest::oob
