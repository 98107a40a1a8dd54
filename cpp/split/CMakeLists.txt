target_sources(core PRIVATE
  column_reader.cpp
  level_order.cpp
  median_sweep.cpp
  node_amounts.cpp
  node_statistics.cpp
  projector.cpp
  random_cuts.cpp
  sample.cpp
  screen_search.cpp
  sharpener.cpp
  split_finder.cpp
  split_rule.cpp
  sweep_search.cpp
  sweep_targets.cpp)
add_kernels(kernels.cpp screen_kernels.cpp sweep_kernels.cpp)
