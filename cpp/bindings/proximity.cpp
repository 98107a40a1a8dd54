#include "bindings/areas.hpp"

namespace gapforest {

void bind_proximity(py::module_& /*module*/) {}

}  // namespace gapforest
