target_sources(core PRIVATE
  leaf_bands.cpp
  plan.cpp
  quadrature.cpp
  shap.cpp)
add_kernels(walk.cpp)
