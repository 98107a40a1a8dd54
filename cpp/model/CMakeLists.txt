target_sources(core PRIVATE
  arrays.cpp
  forest.cpp
  sampling.cpp
  tree.cpp)
