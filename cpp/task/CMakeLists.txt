target_sources(core PRIVATE
  classification.cpp
  impurity.cpp
  regression.cpp
  setup.cpp
  survival.cpp)
add_kernels(kernels.cpp)
