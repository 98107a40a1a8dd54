#include "bindings/areas.hpp"

PYBIND11_MODULE(_core, module) {
  gapforest::bind_base(module);
  gapforest::bind_model(module);
  gapforest::bind_data(module);
  gapforest::bind_train(module);
  gapforest::bind_predict(module);
  gapforest::bind_oob(module);
  gapforest::bind_proximity(module);
  gapforest::bind_explain(module);
}
