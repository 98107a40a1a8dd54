target_sources(core_tests PRIVATE buffer.cpp matrix.cpp parallel.cpp radix_sort.cpp search.cpp)
