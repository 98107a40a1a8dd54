// One function, in one file, for each area of the module.
#pragma once

#include "bindings/convert.hpp"

namespace gapforest::bindings {

void bind_base(py::module_& module);
void bind_model(py::module_& module);
void bind_data(py::module_& module);
void bind_train(const py::module_& module);
void bind_predict(py::module_& module);
void bind_oob(py::module_& module);
void bind_importance(py::module_& module);
void bind_sketch(py::module_& module);
void bind_proximity(const py::module_& module);
void bind_explain(py::module_& module);
void bind_survival(py::module_& module);

}  // namespace gapforest::bindings
