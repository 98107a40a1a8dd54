#include <pybind11/functional.h>

#include "base/isa.hpp"
#include "base/parallel.hpp"
#include "bindings/areas.hpp"

namespace gapforest {
namespace {

// Runs Python's own handlers, so Ctrl-C works without one of ours being installed.
void raise_pending_signal() {
  const py::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace

void bind_base(py::module_& module) {
  module.attr("MAX_ROWS") = kMaxRows;
  module.attr("MAX_FEATURES") = kMaxFeatures;
  module.attr("MAX_CLASSES") = kMaxClasses;
  module.attr("MAX_LEVELS") = kMaxLevels;
  module.def("allowed_threads", allowed_threads);
  module.def("instruction_set", [] { return name_of(chosen_isa()); });

  py::class_<Execution>(module, "Execution")
      .def(py::init(
               [](std::size_t threads, std::function<void(double)> progress, std::size_t memory) {
                 require(threads >= 1, "At least one thread is needed.");
                 return Execution{threads, raise_pending_signal, std::move(progress), memory};
               }),
           py::arg("threads"), py::arg("progress") = py::none(),
           py::arg("memory") = Execution{}.memory)
      .def_readonly("threads", &Execution::threads)
      .def_readonly("memory", &Execution::memory);

  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(std::move(error));
    } catch (const TooLarge& refusal) {
      py::set_error(PyExc_MemoryError, refusal.what());
    }
  });
}

}  // namespace gapforest
