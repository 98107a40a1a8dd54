#include "bindings/areas.hpp"
#include "explain/shap.hpp"
#include "model/derived.hpp"

namespace gapforest::bindings {
namespace {

py::tuple shap_arrays(const model::Forest& forest, const py::object& features,
                      const std::vector<FeatureId>& derived_from, bool hard_voting,
                      const Execution& execution) {
  const HeldMatrix matrix(features);
  py::array_t<double> values({shape_of(matrix.view()).n_rows,
                              model::count_features(derived_from, forest.n_features),
                              forest.outputs.n_slots()});
  double* cells = values.mutable_data();
  auto base_values = without_gil([&] {
    return explain::shap_values(forest, matrix.view(), derived_from, hard_voting, execution, cells);
  });
  return py::make_tuple(values, to_array(std::move(base_values)));
}

}  // namespace

void bind_explain(py::module_& module) { module.def("shap_values", shap_arrays); }

}  // namespace gapforest::bindings
