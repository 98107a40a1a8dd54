target_sources(core PRIVATE
  forest_sink.cpp
  grower.cpp
  options.cpp
  prune.cpp
  sample.cpp
  staggered.cpp
  subtrees.cpp
  trainer.cpp
  tree_builder.cpp)
add_kernels(kernels.cpp)
