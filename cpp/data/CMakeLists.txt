target_sources(core PRIVATE
  encode.cpp
  fingerprint.cpp
  grid_encoder.cpp
  ranker.cpp
  repeats.cpp
  table.cpp)

add_kernels(hash_kernels.cpp kernels.cpp)
