#include "predict/predict.hpp"

#include <limits>

#include "bindings/areas.hpp"
#include "oob/importance_impurity.hpp"
#include "predict/decision_paths.hpp"
#include "predict/leaves.hpp"
#include "predict/path_length.hpp"

namespace gapforest::bindings {
namespace {

// A new array, which `fill` writes without the GIL.
template <class T, class Fill>
py::array filled(const std::vector<std::size_t>& shape, Fill fill) {
  py::array_t<T> array(shape);
  T* cells = array.mutable_data();
  without_gil([&] { fill(cells); });
  return array;
}

// Indices of a CSR matrix with a column a node at most, in the type that SciPy would choose.
template <class Fill>
py::array filled_indices(const model::Forest& forest, const std::vector<std::size_t>& shape,
                         Fill fill) {
  constexpr std::size_t kNarrowLimit = std::numeric_limits<std::int32_t>::max();
  std::size_t n_nodes = 0;
  for (const auto& tree : forest.trees) n_nodes += tree->nodes.size();
  std::size_t n_entries = 1;
  for (const std::size_t length : shape) n_entries *= length;
  return std::max(n_nodes, n_entries) <= kNarrowLimit ? filled<std::int32_t>(shape, fill)
                                                      : filled<std::int64_t>(shape, fill);
}

std::size_t row_count(const HeldMatrix& matrix) { return shape_of(matrix.view()).n_rows; }

py::array predict_array(const model::Forest& forest, const py::object& features, bool hard_voting,
                        const Execution& execution) {
  const HeldMatrix matrix(features);
  return filled<double>({row_count(matrix), forest.outputs.n_slots()}, [&](double* means) {
    predict::predict(forest, matrix.view(), hard_voting, execution, means);
  });
}

py::array apply_array(const model::Forest& forest, const py::object& features,
                      const Execution& execution) {
  const HeldMatrix matrix(features);
  return filled<std::ptrdiff_t>({row_count(matrix), forest.size()}, [&](std::ptrdiff_t* leaves) {
    predict::apply(forest, matrix.view(), execution, leaves);
  });
}

py::array leaf_column_array(const model::Forest& forest, const py::object& features,
                            const Execution& execution) {
  const HeldMatrix matrix(features);
  return filled_indices(forest, {row_count(matrix), forest.size()}, [&](auto* columns) {
    predict::leaf_columns(forest, matrix.view(), execution, columns);
  });
}

py::tuple decision_path_arrays(const model::Forest& forest, const py::object& features,
                               const Execution& execution) {
  const HeldMatrix matrix(features);
  const auto paths =
      without_gil([&] { return predict::DecisionPaths(forest, matrix.view(), execution); });
  const py::array columns =
      filled_indices(forest, {static_cast<std::size_t>(paths.offsets().back())},
                     [&](auto* cells) { paths.fill(execution, cells); });
  return py::make_tuple(to_array(paths.offsets()).attr("astype")(columns.dtype()), columns);
}

void route_in_place(const model::Forest& forest, const py::object& features,
                    const Array<model::RowLeaves::Cell>& leaves, const Execution& execution) {
  require(leaves.writeable(), "The leaf samples are read-only.");
  const HeldMatrix matrix(features);
  const model::RowLeaves view = view_leaves(leaves, forest);
  without_gil([&] { predict::route_out_of_bag(forest, matrix.view(), execution, view); });
}

py::array rebuilt_leaves(const model::Forest& forest, const py::object& features,
                         const model::Sampling& sampling, const Execution& execution) {
  const HeldMatrix matrix(features);
  const std::size_t n_rows = row_count(matrix);
  return filled<model::RowLeaves::Cell>(
      {forest.size(), n_rows}, [&](model::RowLeaves::Cell* cells) {
        predict::rebuild_leaves(forest, matrix.view(), sampling, execution,
                                {cells, forest.size(), n_rows});
      });
}

}  // namespace

void bind_predict(py::module_& module) {
  module.def("predict", predict_array);
  module.def("apply", apply_array);
  module.def("leaf_columns", leaf_column_array);
  module.def("decision_path", decision_path_arrays);
  // A converted copy of `leaves` would be filled and thrown away.
  module.def("route_out_of_bag", route_in_place, py::arg("forest"), py::arg("X"),
             py::arg("leaves").noconvert(), py::arg("execution"));
  module.def("rebuild_leaves", rebuilt_leaves);
  module.def("expected_depth", predict::expected_depth);
  module.def("with_path_lengths", [](const model::Forest& forest, std::size_t max_samples) {
    return without_gil([&] { return predict::with_path_lengths(forest, max_samples); });
  });
  module.def("impurity_importances", [](const model::Forest& forest) {
    return to_array(without_gil([&] { return oob::impurity_importances(forest); }));
  });
}

}  // namespace gapforest::bindings
