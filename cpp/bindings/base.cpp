#include <memory>
#include <optional>
#include <string>

#include "base/code_path.hpp"
#include "base/parallel.hpp"
#include "base/team.hpp"
#include "base/threads.hpp"
#include "bindings/areas.hpp"
#include "simd/dispatch.hpp"

namespace gapforest::bindings {
namespace {

// Runs Python's own handlers, so Ctrl-C works without one of ours being installed.
void raise_pending_signal() {
  ReleasedGil::call_python([] { return PyErr_CheckSignals() == 0; });
}

std::function<void(double)> reporter(const py::function& progress) {
  // Shared, because executions are copied without the GIL.
  return [held = std::make_shared<py::function>(progress)](double share) {
    ReleasedGil::call_python([&] {
      // NOLINTNEXTLINE(*-vararg): pybind11's call would free its arguments without the GIL.
      PyObject* result = PyObject_CallFunction(held->ptr(), "d", share);
      const bool succeeded = result != nullptr;
      Py_XDECREF(result);
      return succeeded;
    });
  };
}

Execution make_execution(std::size_t threads, const std::optional<py::function>& progress,
                         std::size_t memory) {
  require(threads >= 1, "At least one thread is needed.");
  return {threads, raise_pending_signal, progress ? reporter(*progress) : nullptr, memory};
}

py::dict take_code_paths() {
  py::dict paths;
  for (const auto& [name, has_run] : CodePath::take_all()) paths[name] = has_run;
  return paths;
}

}  // namespace

void bind_base(py::module_& module) {
  module.attr("MAX_ROWS") = kMaxRows;
  module.attr("MAX_FEATURES") = kMaxFeatures;
  module.attr("MAX_CLASSES") = kMaxClasses;
  module.attr("MAX_LEVELS") = kMaxLevels;
  module.attr("HAS_OPENMP") = has_openmp();
  module.def("allowed_threads", allowed_threads);
  module.def("set_helper_cores", set_helper_cores);
  module.def("stop_idle_helpers", stop_idle_helpers);
  module.def("instruction_set", [] { return simd::name_of(simd::chosen_isa()); });
  module.def("cap_instruction_set",
             [](const std::string& name) { simd::cap_isa(simd::isa_named(name)); });
  module.def("take_code_paths", take_code_paths);

  py::class_<Execution>(module, "Execution")
      .def(py::init(&make_execution), py::arg("threads"), py::arg("progress") = py::none(),
           py::arg("memory") = Execution{}.memory)
      .def_readonly("threads", &Execution::threads)
      .def_readonly("memory", &Execution::memory);

  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(std::move(error));
    } catch (const TooLarge& refusal) {
      py::set_error(PyExc_MemoryError, refusal.what());
    } catch (const std::bad_alloc&) {
      py::set_error(PyExc_MemoryError,
                    "gapforest ran out of memory; use fewer rows at a time, or fewer or smaller "
                    "trees.");
    }
  });
}

}  // namespace gapforest::bindings
