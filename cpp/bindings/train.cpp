#include <pybind11/native_enum.h>

#include <optional>

#include "bindings/areas.hpp"
#include "train/trainer.hpp"

namespace gapforest {
namespace {

// A trainer reads the features for as long as it lives.
struct HeldTrainer {
  HeldMatrix features;
  std::unique_ptr<Trainer> trainer;
};

HeldTrainer make_trainer(const py::object& features, const Targets& targets,
                         const Sampling& sampling, const GrowOptions& options, std::uint64_t seed,
                         std::size_t first, std::size_t last, const Execution& execution) {
  HeldTrainer held{HeldMatrix(features), nullptr};
  held.trainer = without_gil([&] {
    return std::make_unique<Trainer>(held.features.view(), targets, sampling, options, seed,
                                     TreeRange{first, last}, execution);
  });
  return held;
}

Forest grow(const HeldTrainer& held, std::size_t first, std::size_t last,
            std::optional<Array<RowLeaves::Cell>> leaves, const Execution& execution) {
  RowLeaves view;
  if (leaves) {
    require(leaves->ndim() == 2, "The leaf samples must be trees x rows.");
    view = {
        leaves->mutable_data(),
        static_cast<std::size_t>(leaves->shape(0)),
        static_cast<std::size_t>(leaves->shape(1)),
    };
  }
  return without_gil([&] { return held.trainer->grow({first, last}, view, execution); });
}

void bind_options(const py::module_& module) {
  py::native_enum<Criterion>(module, "Criterion", "enum.Enum")
      .value("gini", Criterion::gini)
      .value("entropy", Criterion::entropy)
      .value("squared_error", Criterion::squared_error)
      .value("absolute_error", Criterion::absolute_error)
      .value("poisson", Criterion::poisson)
      .finalize();

  py::native_enum<Splitter>(module, "Splitter", "enum.Enum")
      .value("histogram", Splitter::histogram)
      .value("exact", Splitter::exact)
      .value("oblique", Splitter::oblique)
      .value("random", Splitter::random)
      .finalize();

  py::class_<GrowOptions>(module, "GrowOptions")
      .def(py::init())
      .def_readwrite("criterion", &GrowOptions::criterion)
      .def_readwrite("splitter", &GrowOptions::splitter)
      .def_readwrite("max_depth", &GrowOptions::max_depth)
      .def_readwrite("max_leaf_nodes", &GrowOptions::max_leaf_nodes)
      .def_readwrite("min_samples_split", &GrowOptions::min_samples_split)
      .def_readwrite("min_samples_leaf", &GrowOptions::min_samples_leaf)
      .def_readwrite("min_weight_fraction_leaf", &GrowOptions::min_weight_fraction_leaf)
      .def_readwrite("min_impurity_decrease", &GrowOptions::min_impurity_decrease)
      .def_readwrite("ccp_alpha", &GrowOptions::ccp_alpha)
      .def_readwrite("max_features", &GrowOptions::max_features)
      .def_readwrite("max_features_per_tree", &GrowOptions::max_features_per_tree)
      .def_readwrite("monotonic", &GrowOptions::monotonic)
      .def_readwrite("categorical", &GrowOptions::categorical)
      .def_readwrite("unseen_levels_are_rare", &GrowOptions::unseen_levels_are_rare);
}

}  // namespace

void bind_train(const py::module_& module) {
  bind_options(module);
  py::class_<HeldTrainer>(module, "Trainer")
      .def(py::init(&make_trainer), py::arg("X"), py::arg("targets"), py::arg("sampling"),
           py::arg("options"), py::arg("seed"), py::arg("first"), py::arg("last"),
           py::arg("execution"))
      // A converted copy of `leaves` would be filled and thrown away.
      .def("grow", grow, py::arg("first"), py::arg("last"), py::arg("leaves").noconvert(),
           py::arg("execution"));
}

}  // namespace gapforest
