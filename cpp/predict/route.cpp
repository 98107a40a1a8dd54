#include "predict/route.hpp"

#include <algorithm>

#include "predict/packed/router.hpp"
#include "predict/sparse/router.hpp"
#include "predict/walk/router.hpp"

namespace gapforest::predict {

void route(const model::Forest& forest, const Matrix& features, const Execution& execution,
           const LeafSink& sink, const model::RowLeaves* known) {
  const Shape shape = shape_of(features);
  require(forest.size() > 0 && forest.n_features > 0, "The forest has no trees or no features.");
  require(shape.n_columns == forest.n_features,
          "X does not have the number of features that the forest was trained on.");
  require(known == nullptr || (known->n_rows == shape.n_rows && known->n_trees == forest.size()),
          "The leaf samples do not have one cell for each tree and row of X.");
  if (shape.n_rows == 0) return;

  // Starting a thread takes about as long as this many walks.
  constexpr std::size_t kWalksPerThread = 4096;
  RouteJob job{&forest, &features, execution, &sink, known};
  job.execution.threads =
      std::clamp<std::size_t>(shape.n_rows * forest.size() / kWalksPerThread, 1, execution.threads);
  if (suits_packed(job)) {
    route_packed(job);
  } else if (suits_sparse(job)) {
    route_sparse(job);
  } else {
    route_walking(job);
  }
}

}  // namespace gapforest::predict
