target_sources(core PRIVATE
  encode.cpp
  fingerprint.cpp
  ranker.cpp
  table.cpp)
