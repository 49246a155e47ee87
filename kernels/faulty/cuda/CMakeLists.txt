set(kernels ${PROJECT_SOURCE_DIR}/kernels/cuda)
file(GLOB kernel_files ${kernels}/*.cu ${kernels}/*.cuh ${kernels}/*.hpp)
file(GLOB faults faults/*.fault)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/faults)

set(sources)
set(hopper_sources)
foreach(fault IN LISTS faults)
  get_filename_component(name ${fault} NAME_WE)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(OUTPUT ${folder}/target.cu
    COMMAND ${CMAKE_COMMAND} -DFAULT=${fault} -DKERNELS=${kernels} -DOUTPUT=${folder}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/plant.cmake
    DEPENDS ${fault} plant.cmake ../edits.cmake ${kernel_files}
    COMMENT "Planting cuda_${name}" VERBATIM)
  if(name MATCHES "^hopper_")
    list(APPEND hopper_sources ${folder}/target.cu)
  else()
    list(APPEND sources ${folder}/target.cu)
  endif()
endforeach()

# PTX alone, which a GPU's driver compiles when it loads the plugin.
kernfuzz_cuda_object(faults ${sources} CODE compute_80)
kernfuzz_cuda_object(hopper_faults ${hopper_sources} CODE compute_90a)
kernfuzz_plugin(faulty_cuda ${KERNFUZZ_PARTS_DIR} ${CMAKE_CURRENT_BINARY_DIR}/faults.o
                ${CMAKE_CURRENT_BINARY_DIR}/hopper_faults.o)
target_link_libraries(plugin_faulty_cuda PRIVATE kernfuzz_cuda_kernels)
set_target_properties(plugin_faulty_cuda PROPERTIES LINKER_LANGUAGE CXX)
