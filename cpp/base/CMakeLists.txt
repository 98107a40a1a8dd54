target_sources(core PRIVATE
  buffer.cpp
  parallel.cpp
  targets.cpp
  team.cpp)
