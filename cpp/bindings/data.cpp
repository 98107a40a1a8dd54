#include <pybind11/native_enum.h>

#include <cmath>
#include <optional>

#include "bindings/areas.hpp"
#include "data/fingerprint.hpp"
#include "data/repeats.hpp"
#include "model/sampling.hpp"

namespace gapforest::bindings {
namespace {

Targets make_targets(const Array<double>& values,
                     const std::optional<std::vector<std::size_t>>& n_classes) {
  require(values.ndim() == 2 && values.size() > 0, "Targets must be rows x outputs.");
  Targets targets;
  targets.outputs = n_classes ? class_outputs(*n_classes) : numeric_outputs(values.shape(1));
  targets.n_rows = values.shape(0);
  targets.values = to_vector(values);
  validate(targets);
  return targets;
}

py::array_t<double> values_of(const Targets& targets) {
  return py::array_t<double>({targets.n_rows, targets.outputs.count()}, targets.values.data());
}

// Without `forcecast`, so that a wider or fractional number is refused, not cut to fit.
using RowArray = py::array_t<RowId, unsigned{py::array::c_style} | kAligned>;

std::vector<RowId> row_numbers(const std::optional<RowArray>& array) {
  return array ? std::vector(array->data(), array->data() + array->size()) : std::vector<RowId>();
}

model::Sampling make_sampling(model::Scheme scheme, std::size_t n_rows, std::size_t n_draws,
                              const std::optional<Array<double>>& weights, bool balance,
                              const std::optional<RowArray>& groups,
                              const std::optional<RowArray>& draws) {
  require(!groups || (groups->ndim() == 1 && groups->size() > 0), "There must be one group a row.");
  require(!draws || (draws->ndim() == 2 && draws->size() > 0 &&
                     static_cast<std::size_t>(draws->shape(1)) == n_draws),
          "The stored draws must be trees x n_draws.");
  std::vector<double> row_weights = weights ? to_vector(*weights) : std::vector<double>();
  return {scheme,
          n_rows,
          n_draws,
          std::move(row_weights),
          balance,
          row_numbers(groups),
          row_numbers(draws)};
}

// Growing has marked every drawn row that has weight.
void mark_drawn_groups(const model::Forest& forest, const model::Sampling& sampling,
                       const Array<model::RowLeaves::Cell>& leaves, const Execution& execution) {
  require(leaves.writeable(), "The leaf samples are read-only.");
  const model::RowLeaves view = view_leaves(leaves, forest);
  if (!sampling.draws_weightless_rows()) return;
  without_gil([&] { model::mark_drawn_rows(forest, sampling, execution, view); });
}

}  // namespace

void bind_data(py::module_& module) {
  module.def("fingerprint", [](const py::object& features, const Execution& execution) {
    const HeldMatrix matrix(features);
    return without_gil([&] { return data::fingerprint(matrix.view(), execution); });
  });

  module.def("possible_repeats", [](const Array<std::uint64_t>& hashes) {
    const Span<const std::uint64_t> all{hashes.data(), static_cast<std::size_t>(hashes.size())};
    return to_array(without_gil([&] { return data::possible_repeats(all); }));
  });

  py::class_<Targets>(module, "Targets")
      .def(py::init(&make_targets), py::arg("values"), py::arg("n_classes"))
      .def_property_readonly("values", values_of);

  py::native_enum<model::Scheme>(module, "Scheme", "enum.Enum")
      .value("all_rows", model::Scheme::all_rows)
      .value("with_replacement", model::Scheme::with_replacement)
      .value("without_replacement", model::Scheme::without_replacement)
      .value("stored", model::Scheme::stored)
      .finalize();

  py::class_<model::Sampling>(module, "Sampling")
      .def(py::init(&make_sampling), py::arg("scheme"), py::arg("n_rows"), py::arg("n_draws"),
           py::arg("weights"), py::arg("balance"), py::arg("groups") = py::none(),
           py::arg("draws") = py::none())
      .def("draws", [](const model::Sampling& sampling, std::uint64_t tree_seed) {
        return to_array(sampling.draws(tree_seed));
      });

  // A converted copy of `leaves` would be marked and thrown away.
  module.def("mark_drawn_groups", mark_drawn_groups, py::arg("forest"), py::arg("sampling"),
             py::arg("leaves").noconvert(), py::arg("execution"));

  module.def("draw_subspace",
             [](std::uint64_t tree_seed, std::size_t n_features, std::size_t count) {
               return to_array(model::draw_subspace(tree_seed, n_features, count));
             });
}

}  // namespace gapforest::bindings
