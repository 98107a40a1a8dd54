// The leaves that rows reach, in the forms that callers want them.
#pragma once

#include <cstdint>

#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"
#include "model/sampling.hpp"

namespace gapforest::predict {

// Fills `leaves`, rows x trees, with node numbers.
void apply(const model::Forest& forest, const Matrix& features, const Execution& execution,
           std::ptrdiff_t* leaves);

// Fills `columns`, rows x trees, with numbers that count the leaves of all trees, by tree and then
// by node. Index is int32_t or int64_t, and must hold the number of leaves.
template <class Index>
void leaf_columns(const model::Forest& forest, const Matrix& features, const Execution& execution,
                  Index* columns);

// Fills the unrouted cells of `leaves`, as out of bag.
void route_out_of_bag(const model::Forest& forest, const Matrix& features,
                      const Execution& execution, const model::RowLeaves& leaves);

// Fills every cell of `leaves`, as training on `features` with `sampling` did.
void rebuild_leaves(const model::Forest& forest, const Matrix& features,
                    const model::Sampling& sampling, const Execution& execution,
                    const model::RowLeaves& leaves);

}  // namespace gapforest::predict
