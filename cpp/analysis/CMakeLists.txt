target_sources(core PRIVATE
  importance_impurity.cpp
  importance_permutation.cpp
  leaf_index.cpp
  oob_tracker.cpp
  proximity_matrix.cpp
  proximity_operator.cpp
  proximity_row.cpp
  proximity_summaries.cpp)
