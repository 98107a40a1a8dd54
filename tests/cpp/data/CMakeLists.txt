target_sources(core_tests PRIVATE ranker.cpp)
