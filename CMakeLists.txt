cmake_minimum_required(VERSION 3.20)
project(gapforest LANGUAGES CXX)

option(GAPFOREST_BINDINGS "Build the Python module, not only the core" ON)
option(GAPFOREST_OPENMP "Take threads from OpenMP if the compiler has it" ON)
option(GAPFOREST_TESTS "Build the C++ unit tests, which need doctest" OFF)
option(GAPFOREST_PRECOMPILE "Precompile the standard headers: quicker, but defeats ccache" OFF)
set(GAPFOREST_SANITIZE "" CACHE STRING "address (with undefined behaviour), or thread")

if(WIN32 AND NOT MINGW)
  message(FATAL_ERROR "On Windows, gapforest needs the GCC or the Clang of MinGW-w64; it cannot be "
                      "built with ${CMAKE_CXX_COMPILER}. Put g++ on the PATH, or name it in CXX.")
endif()
if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8 OR CMAKE_CXX_BYTE_ORDER STREQUAL "BIG_ENDIAN")
  message(FATAL_ERROR "gapforest needs a compiler for a 64-bit, little-endian processor.")
endif()

# A folder may include only itself and those before it; .ci/check_includes.py checks this.
set(core_folders base simd data model task split train predict proximity oob explain)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include_directories(cpp)
# A switch over an enum has no default, so one that lacks a case does not compile.
# Without contraction into fused multiply-adds, every instruction set rounds alike.
add_compile_options(-Wall -Wextra -Werror=switch -ffp-contract=off -fno-math-errno)
if(GAPFOREST_SANITIZE)
  set(sanitizers ${GAPFOREST_SANITIZE})
  # Less optimisation compiles far sooner, and drops fewer of the reads that are to be checked.
  set(sanitizer_level -O0)
  if(GAPFOREST_SANITIZE STREQUAL "address")
    set(sanitizers address,undefined)
    # This build runs the Python tests too, for which -O0 is too slow.
    set(sanitizer_level -O1)
    add_compile_definitions(GAPFOREST_ADDRESS_SANITIZER)
  endif()
  set(sanitizer_flags ${sanitizer_level} -g1 -fsanitize=${sanitizers} -fno-sanitize-recover=all
                      -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${sanitizers})
endif()

add_library(core STATIC)
target_compile_options(core PRIVATE ${sanitizer_flags})
if(GAPFOREST_PRECOMPILE)
  set(standard_headers <algorithm> <cmath> <functional> <memory> <numeric> <stdexcept> <vector>)
  target_precompile_headers(core PRIVATE ${standard_headers})
endif()
# A node passes through many small functions in different files. Inlining them at link time saves
# 3 to 4% of a fit. The kernels stay out of it, so that no wide instruction can stray.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND CMAKE_SYSTEM_NAME STREQUAL "Linux"
   AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 10
   AND NOT GAPFOREST_SANITIZE)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT has_lto)
  if(has_lto)
    set_property(TARGET core PROPERTY INTERPROCEDURAL_OPTIMIZATION ON)
    target_link_options(core INTERFACE -flto=auto -ffp-contract=off)
  endif()
endif()
if(MINGW)
  # Python does not search the PATH for a module's DLLs, so the compiler's libraries are linked in.
  add_link_options(-static)
endif()
if(GAPFOREST_OPENMP)
  set(any_library ${CMAKE_FIND_LIBRARY_SUFFIXES})
  if(MINGW)
    set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  endif()
  find_package(OpenMP COMPONENTS CXX)
  set(CMAKE_FIND_LIBRARY_SUFFIXES ${any_library})
endif()
if(GAPFOREST_OPENMP AND OpenMP_CXX_FOUND)
  target_link_libraries(core PUBLIC OpenMP::OpenMP_CXX)
else()
  message(STATUS "Without OpenMP: threads come from the standard library")
  find_package(Threads REQUIRED)
  target_link_libraries(core PUBLIC Threads::Threads)
endif()

# Kernels are compiled once for each instruction set, and simd/dispatch.hpp picks one at run time.
# Lanes past the end of an array hold anything, so their arithmetic must be free to wrap.
function(add_instruction_set isa)
  add_library(kernels_${isa} OBJECT)
  target_compile_definitions(kernels_${isa} PRIVATE GAPFOREST_KERNEL_ISA=${isa})
  target_compile_options(kernels_${isa} PRIVATE -fwrapv ${ARGN} ${sanitizer_flags})
  target_link_libraries(core PRIVATE kernels_${isa})
  set(kernel_targets ${kernel_targets} kernels_${isa} PARENT_SCOPE)
endfunction()

function(add_kernels)
  foreach(target IN LISTS kernel_targets)
    target_sources(${target} PRIVATE ${ARGN})
  endforeach()
endfunction()

add_instruction_set(baseline)
set(processor ${CMAKE_SYSTEM_PROCESSOR})
if(APPLE AND CMAKE_OSX_ARCHITECTURES)
  set(processor "${CMAKE_OSX_ARCHITECTURES}")
endif()
if(processor MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2_flags -mavx2 -mbmi2 -mpopcnt)
  if(WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # There GCC aligns the stack to only 16 bytes, yet spills wider vectors as if they were aligned.
    list(APPEND avx2_flags -Wa,-muse-unaligned-vector-move)
  endif()
  add_instruction_set(avx2 ${avx2_flags})
  add_instruction_set(avx512 ${avx2_flags} -mavx512f -mavx512vl -mavx512bw -mavx512dq)
  target_compile_definitions(core PUBLIC GAPFOREST_X86_KERNELS)
endif()

foreach(folder IN LISTS core_folders)
  add_subdirectory(cpp/${folder})
endforeach()

if(GAPFOREST_TESTS)
  add_subdirectory(tests/cpp)
endif()

if(GAPFOREST_BINDINGS)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS)
  add_subdirectory(cpp/bindings)
  # The bindings do no heavy work, and are most of the time to compile.
  target_compile_options(_core PRIVATE -O1)
  # Together they instantiate pybind11 once. Tools that read the commands need one for each file.
  if(NOT CMAKE_EXPORT_COMPILE_COMMANDS)
    set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  # Of the bindings, only this one reads the contents of its callers' arrays.
  set_source_files_properties(cpp/bindings/convert.cpp PROPERTIES
                              COMPILE_OPTIONS "${sanitizer_flags}" SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(_core PRIVATE core)
  install(TARGETS _core DESTINATION gapforest)
endif()
