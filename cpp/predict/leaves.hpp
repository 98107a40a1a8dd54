// The leaves that rows reach, as tables: for `apply`, for one-hot embeddings, and for the leaf
// samples.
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

// Fills `columns`, rows x trees, with each leaf's column in a one-hot encoding: the leaves of all
// trees are numbered by tree and then by node. Index is int32_t or int64_t, and must hold their
// count.
template <class Index>
void leaf_columns(const model::Forest& forest, const Matrix& features, const Execution& execution,
                  Index* columns);

// Routes the rows whose cells in `leaves` are kUnrouted, and marks them as out of bag.
void route_out_of_bag(const model::Forest& forest, const Matrix& features,
                      const Execution& execution, const model::RowLeaves& leaves);

// Fills every cell of `leaves`, as training on `features` with `sampling` did.
void rebuild_leaves(const model::Forest& forest, const Matrix& features,
                    const model::Sampling& sampling, const Execution& execution,
                    const model::RowLeaves& leaves);

}  // namespace gapforest::predict
