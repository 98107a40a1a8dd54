#include "bindings/areas.hpp"
#include "explain/dependence.hpp"
#include "explain/shap.hpp"
#include "model/derived.hpp"

namespace gapforest::bindings {
namespace {

py::tuple shap_arrays(const model::Forest& forest, const py::object& features,
                      const std::vector<FeatureId>& derived_from, bool hard_voting,
                      const Execution& execution) {
  const HeldMatrix matrix(features);
  const std::size_t n_rows = shape_of(matrix.view()).n_rows;
  const std::size_t n_features = model::count_features(derived_from, forest.n_features);
  py::array_t<double> values({n_rows, n_features, forest.outputs.n_slots()});
  double* cells = values.mutable_data();
  auto base_values = without_gil([&] {
    return explain::shap_values(forest, matrix.view(), derived_from, hard_voting, execution, cells);
  });
  return py::make_tuple(values, to_array(std::move(base_values)));
}

// For each axis, its columns and their values.
using AxisArrays = std::vector<std::pair<std::vector<FeatureId>, Array<double>>>;

std::vector<explain::Axis> to_axes(const AxisArrays& arrays) {
  std::vector<explain::Axis> axes;
  axes.reserve(arrays.size());
  for (const auto& [columns, values] : arrays) axes.push_back({columns, to_vector(values)});
  return axes;
}

py::array_t<double> average_array(const model::Forest& forest, const py::object& features,
                                  const AxisArrays& arrays, bool hard_voting,
                                  const Execution& execution) {
  const HeldMatrix matrix(features);
  const std::vector<explain::Axis> axes = to_axes(arrays);
  return to_array(without_gil([&] {
    return explain::average_dependence(forest, matrix.view(), axes, hard_voting, execution);
  }));
}

py::array_t<double> individual_array(const model::Forest& forest, const py::object& features,
                                     const AxisArrays& arrays, bool hard_voting,
                                     const Execution& execution) {
  const HeldMatrix matrix(features);
  const std::vector<explain::Axis> axes = to_axes(arrays);
  const std::size_t n_rows = shape_of(matrix.view()).n_rows;
  const std::size_t n_cells = explain::count_cells(forest, axes);
  py::array_t<double> values({forest.outputs.n_slots(), n_rows, n_cells});
  double* cells = values.mutable_data();
  without_gil([&] {
    explain::individual_dependence(forest, matrix.view(), axes, hard_voting, execution, cells);
  });
  return values;
}

}  // namespace

void bind_explain(py::module_& module) {
  module.def("shap_values", shap_arrays);
  module.def("average_dependence", average_array);
  module.def("individual_dependence", individual_array);
}

}  // namespace gapforest::bindings
