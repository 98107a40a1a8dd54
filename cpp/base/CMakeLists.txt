target_sources(core PRIVATE
  code_path.cpp
  parallel.cpp
  parallel_sum.cpp
  system.cpp
  targets.cpp
  team.cpp
  threads.cpp)
