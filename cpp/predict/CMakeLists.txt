target_sources(core PRIVATE
  decision_paths.cpp
  key_tile.cpp
  leaves.cpp
  packed_tree.cpp
  path_length.cpp
  predict.cpp
  route.cpp
  route_packed.cpp
  route_sparse.cpp
  route_walking.cpp
  tile.cpp)

add_kernels(kernels.cpp)
