#include "bindings/areas.hpp"
#include "oob/row_sketch.hpp"

namespace gapforest::bindings {
namespace {

py::array_t<double> sketch_array(const model::Forest& forest,
                                 const Array<model::RowLeaves::Cell>& leaves,
                                 const std::vector<FeatureId>& features, std::size_t trees_per_row,
                                 const Execution& execution) {
  const model::RowLeaves view = view_leaves(leaves, forest);
  py::array_t<double> sketch({view.n_rows, features.size()});
  double* cells = sketch.mutable_data();
  without_gil([&] { oob::sketch_rows(forest, view, features, trees_per_row, execution, cells); });
  return sketch;
}

}  // namespace

void bind_sketch(py::module_& module) { module.def("sketch_rows", sketch_array); }

}  // namespace gapforest::bindings
