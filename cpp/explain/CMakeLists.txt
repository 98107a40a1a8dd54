target_sources(core PRIVATE
  dependence.cpp
  leaf_bands.cpp
  plan.cpp
  quadrature.cpp
  shap.cpp)
add_kernels(walk.cpp)
