target_sources(core PRIVATE
  code_path.cpp
  parallel.cpp
  system.cpp
  targets.cpp
  team.cpp)
