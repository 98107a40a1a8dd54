#include "bindings/areas.hpp"

namespace gapforest {
namespace {

template <class T, class Measure>
py::array_t<T> by_tree(const Forest& forest, Measure measure) {
  std::vector<T> values;
  values.reserve(forest.size());
  for (const auto& tree : forest.trees) values.push_back(static_cast<T>(measure(*tree)));
  return to_array(std::move(values));
}

Forest head(const Forest& forest, std::size_t count) {
  Forest first = forest;
  first.trees.resize(std::min(count, forest.size()));
  return first;
}

}  // namespace

void bind_model(py::module_& module) {
  py::class_<Forest>(module, "Forest")
      .def("__len__", &Forest::size)
      .def_readonly("n_features", &Forest::n_features)
      .def_property_readonly("seeds",
                             [](const Forest& forest) {
                               return by_tree<std::uint64_t>(
                                   forest, [](const Tree& tree) { return tree.seed; });
                             })
      .def_property_readonly("node_counts",
                             [](const Forest& forest) {
                               return by_tree<std::int64_t>(
                                   forest, [](const Tree& tree) { return tree.nodes.size(); });
                             })
      .def("head", head)
      .def("join", join);
}

}  // namespace gapforest
