target_sources(core PRIVATE
  decision_paths.cpp
  leaves.cpp
  path_length.cpp
  predict.cpp
  route.cpp
  sieve.cpp
  tile.cpp)
