#include "bindings/areas.hpp"

PYBIND11_MODULE(_core, module) {
  gapforest::bindings::bind_base(module);
  gapforest::bindings::bind_model(module);
  gapforest::bindings::bind_data(module);
  gapforest::bindings::bind_train(module);
  gapforest::bindings::bind_predict(module);
  gapforest::bindings::bind_oob(module);
  gapforest::bindings::bind_importance(module);
  gapforest::bindings::bind_sketch(module);
  gapforest::bindings::bind_proximity(module);
  gapforest::bindings::bind_explain(module);
  gapforest::bindings::bind_survival(module);
}
