target_sources(core PRIVATE
  dispatch.cpp)
