target_sources(core PRIVATE
  importance_impurity.cpp
  importance_permutation.cpp
  row_sketch.cpp
  tracker.cpp)
