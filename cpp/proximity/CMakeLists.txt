target_sources(core PRIVATE
  imputation.cpp
  leaf_index.cpp
  matrix.cpp
  operator.cpp
  outliers.cpp
  quantiles.cpp
  queries.cpp
  row.cpp
  top_k.cpp
  tree_members.cpp)
add_kernels(kernels.cpp)
