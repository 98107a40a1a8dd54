// Proximities written out, whole or only the largest. Entries are compared as the float32 values
// that the user sees, and ties go to the lower row.
#pragma once

#include <cstdint>
#include <vector>

#include "proximity/queries.hpp"

namespace gapforest::proximity {

// Query q has entries offsets[q] .. offsets[q + 1] - 1. The buffers may be longer.
struct ProximityEntries {
  std::vector<std::int32_t> offsets;
  Buffer<RowId> rows;
  Buffer<float> weights;
};

// Each query's `top_k` largest proximities, by rising row. Throws TooLarge, before it allocates
// them, if they would not fit; the remedy is for the caller to add.
ProximityEntries proximity_matrix(const Queries& queries, std::size_t top_k,
                                  const Execution& execution);

// Exactly `count` entries a query, heaviest first, itself left out, padded with row -1 and weight
// 0. There are no offsets.
ProximityEntries nearest_rows(const Queries& queries, std::size_t count,
                              const Execution& execution);

}  // namespace gapforest::proximity
