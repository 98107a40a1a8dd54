#include "bindings/areas.hpp"
#include "oob/tracker.hpp"

namespace gapforest::bindings {
namespace {

py::array_t<double> add_trees(oob::OobTracker& tracker, const model::Forest& forest,
                              const Array<model::RowLeaves::Cell>& leaves,
                              const Execution& execution) {
  const model::RowLeaves view = view_leaves(leaves, forest);
  return to_array(without_gil([&] { return tracker.add(forest, view, execution); }));
}

py::array prediction_array(const oob::OobTracker& tracker) {
  const auto n_rows = static_cast<py::ssize_t>(tracker.trees_to_cover().size());
  return to_array(without_gil([&] { return tracker.predictions(); }))
      .reshape({n_rows, py::ssize_t{-1}});
}

}  // namespace

void bind_oob(py::module_& module) {
  py::class_<oob::OobTracker>(module, "OobTracker")
      .def(py::init<const Targets&, bool>(), py::arg("targets"), py::arg("hard_voting"),
           py::keep_alive<1, 2>())
      .def("add", add_trees)
      .def("trees_to_cover",
           [](const oob::OobTracker& tracker) { return to_array(tracker.trees_to_cover()); })
      .def("predictions", prediction_array);
}

}  // namespace gapforest::bindings
