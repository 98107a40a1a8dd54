#include "bindings/areas.hpp"

namespace gapforest {

void bind_oob(py::module_& /*module*/) {}

}  // namespace gapforest
