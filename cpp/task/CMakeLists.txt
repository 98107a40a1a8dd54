target_sources(core PRIVATE
  classification.cpp
  impurity.cpp
  regression.cpp
  setup.cpp)
add_kernels(kernels.cpp)
