// Products with the proximity matrix P. Within a tree, all queries in a leaf have the same
// proximities, so one sum a leaf serves them all and the size of the leaves does not matter.
#pragma once

#include <vector>

#include "proximity/queries.hpp"

namespace gapforest::proximity {

class ProximityOperator {
 public:
  // Not for the OOB kind, whose divisor differs from pair to pair. `queries` must outlive this.
  ProximityOperator(const Queries& queries, const Execution& execution);

  // P v, from a value for each training row to one for each query.
  [[nodiscard]] std::vector<double> multiply(Span<const double> by_row,
                                             const Execution& execution) const;
  // P' v, the other way.
  [[nodiscard]] std::vector<double> multiply_transposed(Span<const double> by_query,
                                                        const Execution& execution) const;

 private:
  const Queries* queries_;
  // By query: one over what the sum over its trees is divided by, or 0 if it has no proximities.
  std::vector<double> scales_;
};

}  // namespace gapforest::proximity
