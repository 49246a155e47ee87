set(kernels ${PROJECT_SOURCE_DIR}/kernels/cuda)
file(GLOB kernel_files ${kernels}/*.cu ${kernels}/*.cuh ${kernels}/*.hpp)
file(GLOB faults faults/*.fault)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/faults)

# faulty_cuda_plugin(FAMILY FOLDER FAULTS...)
function(faulty_cuda_plugin family plugin_folder)
  set(compute_80)
  set(compute_90a)
  foreach(fault IN LISTS ARGN)
    get_filename_component(name ${fault} NAME_WE)
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name})
    add_custom_command(OUTPUT ${folder}/target.cu
      COMMAND ${CMAKE_COMMAND} -DFAULT=${fault} -DKERNELS=${kernels} -DOUTPUT=${folder}
              -P ${CMAKE_CURRENT_SOURCE_DIR}/plant.cmake
      DEPENDS ${fault} plant.cmake ../edits.cmake ${kernel_files}
      COMMENT "Planting cuda_${name}" VERBATIM)
    if(name MATCHES "(^|_)hopper_")
      list(APPEND compute_90a ${folder}/target.cu)
    else()
      list(APPEND compute_80 ${folder}/target.cu)
    endif()
  endforeach()
  # PTX alone, which a GPU's driver compiles when it loads the plugin.
  set(objects)
  foreach(code compute_80 compute_90a)
    if(${code})
      kernfuzz_cuda_object(${family}_${code} ${${code}} CODE ${code})
      list(APPEND objects ${CMAKE_CURRENT_BINARY_DIR}/${family}_${code}.o)
    endif()
  endforeach()
  kernfuzz_plugin(${family} ${plugin_folder} ${objects})
  target_link_libraries(plugin_${family} PRIVATE kernfuzz_cuda_kernels)
  set_target_properties(plugin_${family} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

faulty_cuda_plugin(faulty_cuda ${KERNFUZZ_PARTS_DIR} ${faults})

# bench/mutants.py writes these faults, and builds them.
foreach(name cuda_mutant cuda_hopper_mutant)
  faulty_cuda_plugin(${name} ${KERNFUZZ_MUTANTS_DIR} ${KERNFUZZ_MUTANTS_DIR}/${name}.fault)
  set_target_properties(plugin_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
endforeach()
