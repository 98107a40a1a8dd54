#include "analysis/importance_permutation.hpp"
#include "analysis/oob_tracker.hpp"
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
                                     std::uint64_t seed, const Execution& execution) {
  const HeldMatrix matrix(features);
  const RowLeaves view = view_leaves(leaves, forest);
  py::array_t<double> rises({forest.size(), forest.n_features});
  double* cells = rises.mutable_data();
  without_gil([&] {
    permutation_importances(forest, matrix.view(), targets, view, seed, execution, cells);
  });
  return rises;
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

  module.def("permutation_importances", importance_array);
}

}  // namespace gapforest
