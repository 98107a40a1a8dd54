#include <pybind11/native_enum.h>

#include "bindings/areas.hpp"
#include "oob/concordance.hpp"
#include "predict/curves.hpp"

namespace gapforest::bindings {
namespace {

predict::LeafCurves make_curves(predict::Curve curve, const model::Forest& forest,
                                const Array<model::RowLeaves::Cell>& leaves,
                                const model::Sampling& sampling, const Targets& stages,
                                std::size_t n_event_times, const Execution& execution) {
  const model::RowLeaves view = view_leaves(leaves, forest);
  return without_gil([&] {
    return predict::LeafCurves(curve, forest, view, sampling, stages, n_event_times, execution);
  });
}

py::array average_curves(const predict::LeafCurves& curves, const model::Forest& forest,
                         const Array<model::RowLeaves::Cell>& queries,
                         const Array<std::int32_t>& times, const Execution& execution) {
  const model::RowLeaves view = view_leaves(queries, forest);
  const std::vector<std::int32_t> counts = to_vector(times);
  auto values =
      without_gil([&] { return curves.average(view, {counts.data(), counts.size()}, execution); });
  return to_array(std::move(values)).reshape({view.n_rows, counts.size()});
}

double harrells_c(const Targets& stages, const Array<double>& risks, const Array<double>& weights,
                  double tolerance, const Execution& execution) {
  const Span<const double> of_risks{risks.data(), static_cast<std::size_t>(risks.size())};
  const Span<const double> of_weights{weights.data(), static_cast<std::size_t>(weights.size())};
  return without_gil(
      [&] { return oob::concordance(stages, of_risks, of_weights, tolerance, execution); });
}

}  // namespace

void bind_survival(py::module_& module) {
  py::native_enum<predict::Curve>(module, "Curve", "enum.Enum")
      .value("incidence", predict::Curve::incidence)
      .value("hazard", predict::Curve::hazard)
      .finalize();

  py::class_<predict::LeafCurves>(module, "LeafCurves")
      .def(py::init(&make_curves))
      .def("average", average_curves);

  module.def("concordance", harrells_c);
}

}  // namespace gapforest::bindings
