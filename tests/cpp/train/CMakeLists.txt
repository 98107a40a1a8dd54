target_sources(core_tests PRIVATE kernels.cpp subtrees.cpp)
