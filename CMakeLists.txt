cmake_minimum_required(VERSION 3.20)
project(gapforest LANGUAGES CXX)

option(GAPFOREST_BINDINGS "Build the Python module, not only the core" ON)
option(GAPFOREST_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include_directories(cpp)
# Without contraction into fused multiply-adds, every instruction set rounds alike.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno)
if(GAPFOREST_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

add_library(core STATIC
  cpp/analysis/importance_impurity.cpp
  cpp/analysis/importance_permutation.cpp
  cpp/analysis/leaf_index.cpp
  cpp/analysis/oob_tracker.cpp
  cpp/analysis/proximity_matrix.cpp
  cpp/analysis/proximity_operator.cpp
  cpp/analysis/proximity_row.cpp
  cpp/analysis/proximity_summaries.cpp
  cpp/base/buffer.cpp
  cpp/base/isa.cpp
  cpp/base/parallel.cpp
  cpp/base/targets.cpp
  cpp/data/fingerprint.cpp
  cpp/data/table.cpp
  cpp/model/arrays.cpp
  cpp/model/forest.cpp
  cpp/model/sampling.cpp
  cpp/model/tree.cpp
  cpp/predict/decision_paths.cpp
  cpp/predict/leaves.cpp
  cpp/predict/path_length.cpp
  cpp/predict/predict.cpp
  cpp/predict/route.cpp
  cpp/predict/sieve.cpp
  cpp/predict/tile.cpp
  cpp/split/column_reader.cpp
  cpp/split/kernel_choice.cpp
  cpp/split/level_order.cpp
  cpp/split/node_statistics.cpp
  cpp/split/projector.cpp
  cpp/split/sample.cpp
  cpp/split/split_finder.cpp
  cpp/split/sweep_search.cpp
  cpp/split/tally.cpp
  cpp/split/tally_search.cpp
  cpp/train/grower.cpp
  cpp/train/prune.cpp
  cpp/train/trainer.cpp)
find_package(OpenMP REQUIRED COMPONENTS CXX)
target_link_libraries(core PUBLIC OpenMP::OpenMP_CXX)

# The kernels are compiled once for each instruction set, and one is chosen at run time. Lanes past
# the end of an array hold anything, so their arithmetic must be free to wrap.
function(add_kernels isa)
  add_library(kernels_${isa} OBJECT cpp/split/kernels.cpp)
  target_compile_definitions(kernels_${isa} PRIVATE GAPFOREST_KERNEL_ISA=${isa})
  target_compile_options(kernels_${isa} PRIVATE -fwrapv ${ARGN})
  target_link_libraries(core PRIVATE kernels_${isa})
endfunction()

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mbmi2 -mpopcnt)
  add_kernels(avx2 ${avx2_flags})
  add_kernels(avx512 ${avx2_flags} -mavx512f -mavx512vl -mavx512bw -mavx512dq)
  target_compile_definitions(core PRIVATE GAPFOREST_X86_KERNELS)
endif()

if(GAPFOREST_BINDINGS)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS
    cpp/bindings/convert.cpp
    cpp/bindings/data.cpp
    cpp/bindings/model.cpp
    cpp/bindings/module.cpp
    cpp/bindings/oob.cpp
    cpp/bindings/predict.cpp
    cpp/bindings/proximity.cpp
    cpp/bindings/train.cpp)
  # The bindings do no heavy work, and are most of the time to compile.
  target_compile_options(_core PRIVATE -O1)
  target_link_libraries(_core PRIVATE core)
  install(TARGETS _core DESTINATION gapforest)
endif()
