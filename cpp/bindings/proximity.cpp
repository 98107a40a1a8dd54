#include <pybind11/native_enum.h>

#include <algorithm>

#include "bindings/areas.hpp"
#include "proximity/imputation.hpp"
#include "proximity/matrix.hpp"
#include "proximity/operator.hpp"
#include "proximity/outliers.hpp"
#include "proximity/quantiles.hpp"

namespace gapforest::bindings {
namespace {

template <class T>
Span<const T> span_of(const Array<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

std::unique_ptr<proximity::LeafIndex> make_index(proximity::ProximityKind kind,
                                                 const model::Forest& forest,
                                                 const Array<model::RowLeaves::Cell>& leaves,
                                                 const model::Sampling& sampling,
                                                 const Targets& targets, const Execution& execution,
                                                 std::optional<std::size_t> n_rows) {
  const model::RowLeaves view = view_leaves(leaves, forest);
  return without_gil([&] {
    return std::make_unique<proximity::LeafIndex>(kind, forest, view, sampling, targets,
                                                  n_rows.value_or(view.n_rows), execution);
  });
}

proximity::Queries make_queries(const proximity::LeafIndex& index, const model::Forest& forest,
                                const Array<model::RowLeaves::Cell>& leaves,
                                const Array<RowId>& rows, bool are_training_rows) {
  const auto view = view_leaves(leaves, forest);
  proximity::Queries queries{&index, view, to_vector(rows), are_training_rows};
  const std::size_t n_rows = are_training_rows ? index.n_rows() : queries.leaves.n_rows;
  require(forest.size() == index.n_trees() && n_rows <= queries.leaves.n_rows,
          "The leaves do not belong to this index.");
  require(std::all_of(queries.rows.begin(), queries.rows.end(),
                      [&](RowId row) { return static_cast<std::size_t>(row) < n_rows; }),
          "A row number is out of range.");
  return queries;
}

// The offsets, rows and weights as arrays. The last two take over their buffers without a copy.
py::tuple entry_arrays(proximity::ProximityEntries entries, std::size_t count) {
  const py::array offsets = to_array(std::move(entries.offsets));
  const auto [kept, owner] = hand_over(std::move(entries));
  const auto length = static_cast<py::ssize_t>(count);
  return py::make_tuple(offsets, py::array_t<RowId>(length, kept->rows.data(), owner),
                        py::array_t<float>(length, kept->weights.data(), owner));
}

proximity::IncompleteTable view_table(const Array<double>& table) {
  require(table.ndim() == 2, "A table must be rows x columns.");
  return {
      table.data(),
      static_cast<std::size_t>(table.shape(0)),
      static_cast<std::size_t>(table.shape(1)),
  };
}

void bind_queries(const py::module_& module) {
  py::class_<proximity::Queries>(module, "Queries")
      .def(py::init(&make_queries), py::arg("index"), py::arg("forest"),
           py::arg("leaves").noconvert(), py::arg("rows"), py::arg("are_training_rows"),
           py::keep_alive<1, 2>(), py::keep_alive<1, 4>())
      .def("__len__", &proximity::Queries::size)
      .def("count_trees",
           [](const proximity::Queries& queries, const Execution& execution) {
             return to_array(
                 without_gil([&] { return proximity::count_trees(queries, execution); }));
           })
      .def("matrix",
           [](const proximity::Queries& queries, std::size_t top_k, const Execution& execution) {
             auto entries = without_gil(
                 [&] { return proximity::proximity_matrix(queries, top_k, execution); });
             const std::size_t count = entries.offsets.back();
             return entry_arrays(std::move(entries), count);
           })
      .def("nearest_rows",
           [](const proximity::Queries& queries, std::size_t count, const Execution& execution) {
             return entry_arrays(
                 without_gil([&] { return proximity::nearest_rows(queries, count, execution); }),
                 queries.size() * count);
           })
      .def("squared_proximity_to_class",
           [](const proximity::Queries& queries, const Array<std::int32_t>& classes,
              const Execution& execution) {
             return to_array(without_gil([&] {
               return proximity::squared_proximity_to_class(queries, span_of(classes), execution);
             }));
           })
      .def("quantiles",
           [](const proximity::Queries& queries, const Targets& targets,
              const Array<double>& probabilities, const Execution& execution) {
             return to_array(without_gil([&] {
               return proximity::weighted_quantiles(queries, targets, span_of(probabilities),
                                                    execution);
             }));
           })
      .def("impute", [](const proximity::Queries& queries, const Array<double>& table,
                        const Array<double>& donors, const std::vector<std::size_t>& n_levels,
                        const Execution& execution) {
        return to_array(without_gil([&] {
          return proximity::impute(queries, view_table(table), view_table(donors), n_levels,
                                   execution);
        }));
      });
}

template <auto kProduct>
py::array product(const proximity::ProximityOperator& matrix, const Array<double>& vector,
                  const Execution& execution) {
  return to_array(without_gil([&] { return (matrix.*kProduct)(span_of(vector), execution); }));
}

}  // namespace

void bind_proximity(const py::module_& module) {
  py::native_enum<proximity::ProximityKind>(module, "ProximityKind", "enum.Enum")
      .value("gap", proximity::ProximityKind::gap)
      .value("original", proximity::ProximityKind::original)
      .value("oob", proximity::ProximityKind::oob)
      .finalize();

  py::class_<proximity::LeafIndex>(module, "LeafIndex")
      .def(py::init(&make_index), py::arg("kind"), py::arg("forest"), py::arg("leaves"),
           py::arg("sampling"), py::arg("targets"), py::arg("execution"),
           py::arg("n_rows") = py::none());
  bind_queries(module);

  py::class_<proximity::ProximityOperator>(module, "ProximityOperator")
      .def(py::init([](const proximity::Queries& queries, const Execution& execution) {
             return without_gil([&] { return proximity::ProximityOperator(queries, execution); });
           }),
           py::keep_alive<1, 2>())
      .def("multiply", product<&proximity::ProximityOperator::multiply>)
      .def("multiply_transposed", product<&proximity::ProximityOperator::multiply_transposed>);
}

}  // namespace gapforest::bindings
