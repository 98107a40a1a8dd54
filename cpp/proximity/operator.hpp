// Products with the proximity matrix P, without forming it. P factors through the leaves:
//
//   P = diag(1 / divisor) Q W,
//
// where Q (queries x leaves) marks each query's leaves, and W (leaves x training rows) holds each
// member's weight over its leaf's normalizer. Applying the factors in turn takes time linear in
// trees x (queries + rows), however large the leaves are.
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
  // P' v, from a value for each query to one for each training row.
  [[nodiscard]] std::vector<double> multiply_transposed(Span<const double> by_query,
                                                        const Execution& execution) const;

 private:
  const Queries* queries_;
  // By query, 1 / divisor, or 0 if it has no proximities.
  std::vector<double> scales_;
};

}  // namespace gapforest::proximity
