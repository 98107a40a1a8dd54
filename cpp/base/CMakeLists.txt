target_sources(core PRIVATE
  buffer.cpp
  isa.cpp
  parallel.cpp
  targets.cpp
  team.cpp)
