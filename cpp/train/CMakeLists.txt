target_sources(core PRIVATE
  grower.cpp
  prune.cpp
  trainer.cpp)
