target_sources(core PRIVATE
  fingerprint.cpp
  table.cpp)
