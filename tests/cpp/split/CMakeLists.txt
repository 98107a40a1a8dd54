target_sources(core_tests PRIVATE exact.cpp fetch.cpp kernels.cpp panel.cpp screen.cpp)
