# Unit tests of the core. Each folder mirrors one of cpp/, and is a test suite of doctest.
find_package(doctest CONFIG REQUIRED)
add_executable(core_tests main.cpp)
target_include_directories(core_tests PRIVATE .)
target_compile_definitions(core_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
# Optimising the tests themselves would take longer than running them.
target_compile_options(core_tests PRIVATE ${sanitizer_flags} -O0)
if(GAPFOREST_PRECOMPILE)
  target_precompile_headers(core_tests PRIVATE ${standard_headers} <doctest/doctest.h>)
  set_source_files_properties(main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endif()
# All of the core is linked, tested or not, so that -flto -Wodr sees all of it. Needs CMake 3.24.
target_link_libraries(core_tests PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,core> doctest::doctest)

foreach(folder IN LISTS core_folders)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
