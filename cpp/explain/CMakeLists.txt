target_sources(core PRIVATE
  plan.cpp
  quadrature.cpp
  shap.cpp)
add_kernels(walk.cpp)
