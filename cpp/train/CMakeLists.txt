target_sources(core PRIVATE
  branch.cpp
  grower.cpp
  prune.cpp
  trainer.cpp)
