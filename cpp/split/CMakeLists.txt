target_sources(core PRIVATE
  column_reader.cpp
  level_order.cpp
  node_statistics.cpp
  projector.cpp
  sample.cpp
  split_finder.cpp
  sweep_search.cpp
  tally.cpp
  tally_search.cpp)
add_kernels(kernels.cpp)
