target_sources(core PRIVATE
  concordance.cpp
  folds.cpp
  importance_gain.cpp
  importance_impurity.cpp
  importance_permutation.cpp
  row_sketch.cpp
  tracker.cpp)
