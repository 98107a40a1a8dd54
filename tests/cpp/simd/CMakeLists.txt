target_sources(core_tests PRIVATE dispatch.cpp lanes.cpp logarithm.cpp transpose.cpp)

# The checks of lanes are compiled as kernels are, once for each instruction set.
foreach(kernels IN LISTS kernel_targets)
  add_library(lane_checks_${kernels} OBJECT lane_checks.cpp)
  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS)
    set_property(TARGET lane_checks_${kernels} PROPERTY ${property}
                 $<TARGET_PROPERTY:${kernels},${property}>)
  endforeach()
  target_link_libraries(core_tests PRIVATE lane_checks_${kernels})
endforeach()
