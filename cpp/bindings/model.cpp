#include <optional>
#include <string>

#include "bindings/areas.hpp"
#include "model/arrays.hpp"

namespace gapforest::bindings {
namespace {

template <class T, class Items, class Measure>
py::array_t<T> collect(const Items& items, Measure measure) {
  std::vector<T> values;
  values.reserve(items.size());
  for (const auto& item : items) values.push_back(static_cast<T>(measure(item)));
  return to_array(std::move(values));
}

py::array_t<std::uint64_t> seeds_of(const model::Forest& forest) {
  return collect<std::uint64_t>(forest.trees, [](const auto& tree) { return tree->seed; });
}

py::array_t<std::int64_t> node_counts_of(const model::Forest& forest) {
  return collect<std::int64_t>(forest.trees, [](const auto& tree) { return tree->nodes.size(); });
}

std::optional<std::vector<std::size_t>> n_classes_of(const model::Forest& forest) {
  if (!forest.outputs.is_classification) return std::nullopt;
  const std::vector<Slot>& first_slot = forest.outputs.first_slot;
  std::vector<std::size_t> counts(forest.outputs.count());
  for (std::size_t k = 0; k < counts.size(); ++k) counts[k] = first_slot[k + 1] - first_slot[k];
  return counts;
}

model::Forest head(const model::Forest& forest, std::size_t count) {
  model::Forest first = forest;
  first.trees.resize(std::min(count, forest.size()));
  return first;
}

template <class T>
py::array projection_terms(const model::Tree& tree,
                           std::array<T, model::Projection::kTerms> model::Projection::* part) {
  std::vector<T> terms;
  for (const model::Projection& projection : tree.projections) {
    terms.insert(terms.end(), (projection.*part).begin(), (projection.*part).end());
  }
  return to_array(std::move(terms)).reshape({tree.projections.size(), model::Projection::kTerms});
}

py::dict tree_arrays(const model::Forest& forest, std::size_t index) {
  if (index >= forest.size()) throw py::index_error("The forest has no such tree.");
  const model::Tree& tree = forest[index];
  const std::vector<model::Node>& nodes = tree.nodes;
  const std::size_t n_slots = forest.outputs.n_slots();
  py::dict arrays;
  arrays["left"] = collect<std::int64_t>(nodes, [](const model::Node& node) { return node.left; });
  arrays["kind"] =
      collect<std::uint8_t>(nodes, [](const model::Node& node) { return node.kind(); });
  arrays["feature"] =
      collect<std::int64_t>(nodes, [](const model::Node& node) { return node.feature; });
  arrays["threshold"] = collect<double>(nodes, [](const model::Node& node) { return node.value; });
  arrays["missing_goes_right"] = collect<std::uint8_t>(nodes, [](const model::Node& node) {
                                   return node.missing_goes_right;
                                 }).view("bool");
  arrays["row_counts"] = to_array(tree.row_counts);
  arrays["weights"] = to_array(tree.weights);
  arrays["impurities"] = to_array(tree.impurities);
  arrays["depths"] = to_array(model::node_depths(tree));
  arrays["values"] = to_array(model::node_values(tree, n_slots)).reshape({nodes.size(), n_slots});
  arrays["level_offsets"] = to_array(tree.level_offsets);
  arrays["levels"] = to_array(tree.levels);
  arrays["order_offsets"] = to_array(tree.order_offsets);
  arrays["ranks"] = to_array(tree.ranks);
  arrays["projection_features"] = projection_terms(tree, &model::Projection::features);
  arrays["projection_weights"] = projection_terms(tree, &model::Projection::weights);
  return arrays;
}

py::dict to_arrays(const model::Forest& forest) {
  py::dict named;
  named["n_features"] = to_array(std::vector<std::uint64_t>{forest.n_features});
  named["n_outputs"] = to_array(std::vector<std::uint64_t>{forest.outputs.count()});
  named["n_classes"] = to_array(n_classes_of(forest).value_or(std::vector<std::size_t>()));
  model::TreeArrays arrays = model::measure_arrays(forest);
  arrays.for_each([&](const char* name, auto& items) {
    py::array_t<std::remove_pointer_t<decltype(items.data)>> array(
        static_cast<py::ssize_t>(items.size));
    items.data = array.mutable_data();
    named[name] = array;
  });
  without_gil([&] { model::flatten(forest, arrays); });
  return named;
}

// Takes any narrower type, but none whose conversion could change a value. `items`, which must
// only be read, is valid for as long as the result is kept.
template <class T>
py::object view_array(const py::dict& named, const char* name, Span<T>& items) {
  const py::object given = named.attr("get")(name);
  if (py::isinstance<py::array>(given)) {
    constexpr int kFlags = unsigned{py::array::c_style} | kAligned;
    auto array = py::array_t<T, kFlags>::ensure(given);
    if (array && array.ndim() == 1) {
      items = {const_cast<T*>(array.data()), static_cast<std::size_t>(array.size())};
      return array;
    }
  }
  throw py::value_error(std::string("The forest's array '") + name +
                        "' is missing or has the wrong type or shape.");
}

std::vector<std::size_t> read_counts(const py::dict& named, const char* name) {
  Span<std::size_t> counts;
  const py::object owner = view_array(named, name, counts);
  return {counts.begin(), counts.end()};
}

std::size_t read_count(const py::dict& named, const char* name) {
  const std::vector<std::size_t> count = read_counts(named, name);
  require(count.size() == 1, "The forest must state one number of features and of outputs.");
  return count.front();
}

model::Forest from_arrays(const py::dict& named) {
  const std::size_t n_features = read_count(named, "n_features");
  const std::size_t n_outputs = read_count(named, "n_outputs");
  const std::vector<std::size_t> n_classes = read_counts(named, "n_classes");
  const Outputs outputs = n_classes.empty() ? numeric_outputs(n_outputs) : class_outputs(n_classes);
  require(outputs.count() == n_outputs, "The forest's classes do not match its outputs.");
  model::TreeArrays arrays;
  std::vector<py::object> owners;
  arrays.for_each(
      [&](const char* name, auto& items) { owners.push_back(view_array(named, name, items)); });
  return without_gil([&] { return model::unflatten(arrays, n_features, outputs); });
}

}  // namespace

void bind_model(py::module_& module) {
  py::class_<model::Forest>(module, "Forest")
      .def(py::init(&from_arrays), py::arg("arrays"))
      .def("to_arrays", to_arrays)
      // Unlike py::pickle, this works with every pickle protocol.
      .def("__reduce__",
           [](const model::Forest& forest) {
             return py::make_tuple(py::type::of<model::Forest>(),
                                   py::make_tuple(to_arrays(forest)));
           })
      .def("__len__", &model::Forest::size)
      .def_readonly("n_features", &model::Forest::n_features)
      .def_property_readonly("n_outputs",
                             [](const model::Forest& forest) { return forest.outputs.count(); })
      .def_property_readonly("n_classes", n_classes_of)
      .def_property_readonly("seeds", seeds_of)
      .def_property_readonly("node_counts", node_counts_of)
      .def("head", head)
      .def("join", model::join);

  module.def("tree_arrays", tree_arrays);
  module.def("validate_leaves",
             [](const model::Forest& forest, const Array<model::RowLeaves::Cell>& leaves) {
               const model::RowLeaves view = view_leaves(leaves, forest);
               without_gil([&] { model::validate(view, forest); });
             });
}

}  // namespace gapforest::bindings
