target_sources(core PRIVATE
  curves.cpp
  decision_paths.cpp
  leaves.cpp
  path_length.cpp
  predict.cpp
  route.cpp
  packed/key_table.cpp
  packed/router.cpp
  packed/trees.cpp
  sparse/column_block.cpp
  sparse/router.cpp
  walk/router.cpp
  walk/row_block.cpp)

add_kernels(packed/kernels.cpp)
if(TARGET kernels_avx512)
  # The reason is beside kKeyVectorBytes.
  set_property(SOURCE packed/kernels.cpp TARGET_DIRECTORY kernels_avx512
               PROPERTY COMPILE_OPTIONS -mprefer-vector-width=256)
endif()
