target_sources(core PRIVATE
  decision_paths.cpp
  key_tile.cpp
  leaves.cpp
  packed_trees.cpp
  path_length.cpp
  predict.cpp
  route.cpp
  route_packed.cpp
  route_sparse.cpp
  route_walking.cpp
  tile.cpp)

add_kernels(kernels.cpp)
if(TARGET kernels_avx512)
  # The reason is beside kVectorBytes.
  set_property(SOURCE kernels.cpp TARGET_DIRECTORY kernels_avx512
               PROPERTY COMPILE_OPTIONS -mprefer-vector-width=256)
endif()
