#include "bindings/areas.hpp"

namespace gapforest {

void bind_train(py::module_& /*module*/) {}

}  // namespace gapforest
