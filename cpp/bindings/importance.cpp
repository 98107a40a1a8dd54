#include <pybind11/native_enum.h>

#include "bindings/areas.hpp"
#include "oob/importance_permutation.hpp"

namespace gapforest::bindings {
namespace {

py::array_t<double> importance_array(const model::Forest& forest, const py::object& features,
                                     const Targets& targets,
                                     const Array<model::RowLeaves::Cell>& leaves,
                                     oob::Scoring scoring, const Array<FeatureId>& group_of,
                                     std::size_t n_groups, std::uint64_t seed,
                                     const Execution& execution) {
  const HeldMatrix matrix(features);
  const model::RowLeaves view = view_leaves(leaves, forest);
  const oob::Shuffles shuffles{scoring, to_vector(group_of), n_groups, seed};
  py::array_t<double> drops({forest.size(), n_groups});
  double* cells = drops.mutable_data();
  without_gil([&] {
    oob::permutation_importances(forest, matrix.view(), targets, view, shuffles, execution, cells);
  });
  return drops;
}

}  // namespace

void bind_importance(py::module_& module) {
  py::native_enum<oob::Scoring>(module, "Scoring", "enum.Enum")
      .value("accuracy", oob::Scoring::accuracy)
      .value("balanced_accuracy", oob::Scoring::balanced_accuracy)
      .value("neg_brier_score", oob::Scoring::neg_brier_score)
      .value("neg_mean_squared_error", oob::Scoring::neg_mean_squared_error)
      .value("neg_mean_absolute_error", oob::Scoring::neg_mean_absolute_error)
      .finalize();

  module.def("permutation_importances", importance_array);
}

}  // namespace gapforest::bindings
