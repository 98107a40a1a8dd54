// The proximity matrix as CSR arrays: whole rows, or only their largest entries (see top_k.hpp).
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

// Exactly `count` entries for each query, largest first, without the query itself, and padded with
// row -1 and weight 0. `offsets` is left empty.
ProximityEntries nearest_rows(const Queries& queries, std::size_t count,
                              const Execution& execution);

}  // namespace gapforest::proximity
