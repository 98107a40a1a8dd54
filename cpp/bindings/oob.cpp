#include <pybind11/native_enum.h>

#include "analysis/importance_permutation.hpp"
#include "analysis/oob_tracker.hpp"
#include "analysis/row_sketch.hpp"
#include "bindings/areas.hpp"

namespace gapforest {
namespace {

py::array_t<double> add_trees(OobTracker& tracker, const Forest& forest,
                              const Array<RowLeaves::Cell>& leaves, const Execution& execution) {
  const RowLeaves view = view_leaves(leaves, forest);
  return to_array(without_gil([&] { return tracker.add(forest, view, execution); }));
}

py::array prediction_array(const OobTracker& tracker) {
  const auto n_rows = static_cast<py::ssize_t>(tracker.trees_to_cover().size());
  return to_array(without_gil([&] { return tracker.predictions(); }))
      .reshape({n_rows, py::ssize_t{-1}});
}

py::array_t<double> importance_array(const Forest& forest, const py::object& features,
                                     const Targets& targets, const Array<RowLeaves::Cell>& leaves,
                                     Scoring scoring, const Array<FeatureId>& group_of,
                                     std::size_t n_groups, std::uint64_t seed,
                                     const Execution& execution) {
  const HeldMatrix matrix(features);
  const RowLeaves view = view_leaves(leaves, forest);
  const Shuffles shuffles{scoring, to_vector(group_of), n_groups, seed};
  py::array_t<double> drops({forest.size(), n_groups});
  double* cells = drops.mutable_data();
  without_gil([&] {
    permutation_importances(forest, matrix.view(), targets, view, shuffles, execution, cells);
  });
  return drops;
}

py::array_t<double> sketch_array(const Forest& forest, const Array<RowLeaves::Cell>& leaves,
                                 const std::vector<FeatureId>& features, std::size_t n_witnesses,
                                 const Execution& execution) {
  const RowLeaves view = view_leaves(leaves, forest);
  py::array_t<double> sketch({view.n_rows, features.size()});
  double* cells = sketch.mutable_data();
  without_gil([&] { sketch_rows(forest, view, features, n_witnesses, execution, cells); });
  return sketch;
}

}  // namespace

void bind_oob(py::module_& module) {
  py::class_<OobTracker>(module, "OobTracker")
      .def(py::init<const Targets&, bool>(), py::arg("targets"), py::arg("hard_voting"),
           py::keep_alive<1, 2>())
      .def("add", add_trees)
      .def("trees_to_cover",
           [](const OobTracker& tracker) { return to_array(tracker.trees_to_cover()); })
      .def("predictions", prediction_array);

  py::native_enum<Scoring>(module, "Scoring", "enum.Enum")
      .value("accuracy", Scoring::accuracy)
      .value("balanced_accuracy", Scoring::balanced_accuracy)
      .value("neg_brier_score", Scoring::neg_brier_score)
      .value("neg_mean_squared_error", Scoring::neg_mean_squared_error)
      .value("neg_mean_absolute_error", Scoring::neg_mean_absolute_error)
      .finalize();

  module.def("permutation_importances", importance_array);
  module.def("sketch_rows", sketch_array);
}

}  // namespace gapforest
