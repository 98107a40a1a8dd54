#include "bindings/areas.hpp"

namespace gapforest {

void bind_predict(py::module_& /*module*/) {}

}  // namespace gapforest
