set(kernels ${PROJECT_SOURCE_DIR}/kernels/cpu)
file(GLOB kernel_files ${kernels}/*.cpp ${kernels}/*.hpp)
file(GLOB faults faults/*.fault)
# A new file changes the folder's time. CONFIGURE_DEPENDS would make every build look out of date.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/faults)

# faulty_plugin(FAMILY FOLDER FAULTS...)
function(faulty_plugin family folder)
  set(sources)
  foreach(fault IN LISTS ARGN)
    get_filename_component(name ${fault} NAME_WE)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
    add_custom_command(OUTPUT ${source}
      COMMAND ${CMAKE_COMMAND} -DFAULT=${fault} -DKERNELS=${kernels} -DOUTPUT=${source}
              -P ${CMAKE_CURRENT_SOURCE_DIR}/plant.cmake
      DEPENDS ${fault} plant.cmake edits.cmake ${kernel_files}
      COMMENT "Planting ${name}" VERBATIM)
    list(APPEND sources ${source})
    # The others stand for prebuilt targets, which give the guided engine no coverage.
    if(KERNFUZZ_TRACE_KERNELS AND name MATCHES ^narrow_)
      set_source_files_properties(${source} PROPERTIES
        COMPILE_OPTIONS -fsanitize-coverage=inline-8bit-counters,trace-cmp)
    endif()
  endforeach()
  kernfuzz_plugin(${family} ${folder} ${sources} ${kernels}/untraced.cpp)
  target_link_libraries(plugin_${family} PRIVATE kernfuzz_cpu_targets kernfuzz_cpu_kernels)
  target_precompile_headers(plugin_${family} PRIVATE prelude.hpp)
  # The hot loops are in the shared primitives, so -O1 costs little. An edit may orphan a variable.
  target_compile_options(plugin_${family} PRIVATE -O1 -Wno-unused -Wno-unused-parameter
    $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
endfunction()

faulty_plugin(faulty ${KERNFUZZ_PARTS_DIR} ${faults})
set_target_properties(plugin_faulty PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)

# bench/mutants.py writes this fault, and builds it. No compiler's warning may find it first.
faulty_plugin(mutant ${KERNFUZZ_MUTANTS_DIR} ${KERNFUZZ_MUTANTS_DIR}/mutant.fault)
target_compile_options(plugin_mutant PRIVATE -w)
set_target_properties(plugin_mutant PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
