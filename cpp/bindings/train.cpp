#include <pybind11/native_enum.h>

#include <optional>

#include "bindings/areas.hpp"
#include "train/trainer.hpp"

namespace gapforest::bindings {
namespace {

// A trainer reads the features for as long as it lives.
struct HeldTrainer {
  HeldMatrix features;
  std::unique_ptr<train::Trainer> trainer;
};

HeldTrainer make_trainer(const py::object& features, const Targets& targets,
                         const model::Sampling& sampling, const train::GrowOptions& options,
                         std::uint64_t seed, const Execution& execution) {
  HeldTrainer held{HeldMatrix(features), nullptr};
  held.trainer = without_gil([&] {
    return std::make_unique<train::Trainer>(held.features.view(), targets, sampling, options, seed,
                                            execution);
  });
  return held;
}

model::Forest grow(const HeldTrainer& held, std::size_t first, std::size_t last,
                   std::optional<Array<model::RowLeaves::Cell>> leaves,
                   const Execution& execution) {
  model::RowLeaves view;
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
  py::native_enum<task::Criterion> criteria(module, "Criterion", "enum.Enum");
  for (std::size_t i = 0; i < task::kCriteria.size(); ++i) {
    criteria.value(task::kCriteria[i].name, static_cast<task::Criterion>(i));
  }
  criteria.finalize();

  py::native_enum<split::Splitter>(module, "Splitter", "enum.Enum")
      .value("histogram", split::Splitter::histogram)
      .value("exact", split::Splitter::exact)
      .value("oblique", split::Splitter::oblique)
      .value("random", split::Splitter::random)
      .finalize();

  py::class_<task::SurvivalOptions>(module, "SurvivalOptions").def(py::init<std::size_t>());

  py::class_<train::GrowOptions>(module, "GrowOptions")
      .def(py::init())
      .def_readwrite("criterion", &train::GrowOptions::criterion)
      .def_readwrite("survival", &train::GrowOptions::survival)
      .def_readwrite("splitter", &train::GrowOptions::splitter)
      .def_readwrite("max_depth", &train::GrowOptions::max_depth)
      .def_readwrite("max_leaf_nodes", &train::GrowOptions::max_leaf_nodes)
      .def_readwrite("min_samples_split", &train::GrowOptions::min_samples_split)
      .def_readwrite("min_samples_leaf", &train::GrowOptions::min_samples_leaf)
      .def_readwrite("min_weight_fraction_leaf", &train::GrowOptions::min_weight_fraction_leaf)
      .def_readwrite("min_impurity_decrease", &train::GrowOptions::min_impurity_decrease)
      .def_readwrite("ccp_alpha", &train::GrowOptions::ccp_alpha)
      .def_readwrite("max_features", &train::GrowOptions::max_features)
      .def_readwrite("max_features_per_tree", &train::GrowOptions::max_features_per_tree)
      .def_readwrite("monotonic", &train::GrowOptions::monotonic)
      .def_readwrite("categorical", &train::GrowOptions::categorical)
      .def_readwrite("derived_from", &train::GrowOptions::derived_from)
      .def_readwrite("unseen_levels_are_rare", &train::GrowOptions::unseen_levels_are_rare);
}

}  // namespace

void bind_train(const py::module_& module) {
  bind_options(module);
  py::class_<HeldTrainer>(module, "Trainer")
      .def(py::init(&make_trainer), py::arg("X"), py::arg("targets"), py::arg("sampling"),
           py::arg("options"), py::arg("seed"), py::arg("execution"))
      // A converted copy of `leaves` would be filled and thrown away.
      .def("grow", grow, py::arg("first"), py::arg("last"), py::arg("leaves").noconvert(),
           py::arg("execution"));
}

}  // namespace gapforest::bindings
