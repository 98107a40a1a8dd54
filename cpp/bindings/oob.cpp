#include "bindings/areas.hpp"
#include "data/fingerprint.hpp"
#include "oob/tracker.hpp"

namespace gapforest::bindings {
namespace {

oob::OobTracker make_tracker(const Targets& targets, bool hard_voting, const Array<double>& weights,
                             const Array<std::uint32_t>& strata) {
  return {targets, hard_voting, to_vector(weights), to_vector(strata)};
}

py::tuple add_trees(oob::OobTracker& tracker, const model::Forest& forest,
                    const Array<model::RowLeaves::Cell>& leaves, const Execution& execution) {
  const model::RowLeaves view = view_leaves(leaves, forest);
  oob::StratumSums sums = without_gil([&] { return tracker.add(forest, view, execution); });
  const std::vector<std::size_t> shape{forest.size(), sums.n_strata};
  return py::make_tuple(to_array(std::move(sums.losses)).reshape(shape),
                        to_array(std::move(sums.weights)).reshape(shape));
}

py::array prediction_array(const oob::OobTracker& tracker) {
  const auto n_rows = static_cast<py::ssize_t>(tracker.trees_to_cover().size());
  return to_array(without_gil([&] { return tracker.predictions(); }))
      .reshape({n_rows, py::ssize_t{-1}});
}

py::tuple hash_rows(const py::object& features, const Execution& execution) {
  const HeldMatrix matrix(features);
  std::vector<std::uint64_t> hashes(shape_of(matrix.view()).n_rows);
  const std::uint64_t fingerprint =
      without_gil([&] { return data::fingerprint(matrix.view(), execution, hashes.data()); });
  return py::make_tuple(fingerprint, to_array(std::move(hashes)));
}

}  // namespace

void bind_oob(py::module_& module) {
  py::class_<oob::OobTracker>(module, "OobTracker")
      .def(py::init(&make_tracker), py::arg("targets"), py::arg("hard_voting"), py::arg("weights"),
           py::arg("strata"), py::keep_alive<1, 2>())
      .def("add", add_trees)
      .def("trees_to_cover",
           [](const oob::OobTracker& tracker) { return to_array(tracker.trees_to_cover()); })
      .def("predictions", prediction_array);

  module.def("hash_rows", hash_rows);
}

}  // namespace gapforest::bindings
