target_sources(core PRIVATE
  importance_impurity.cpp
  importance_permutation.cpp
  leaf_index.cpp
  oob_tracker.cpp
  proximity_gaps.cpp
  proximity_heaviest.cpp
  proximity_matrix.cpp
  proximity_operator.cpp
  proximity_outliers.cpp
  proximity_quantiles.cpp
  proximity_queries.cpp
  proximity_row.cpp
  row_sketch.cpp)
add_kernels(proximity_kernels.cpp)
