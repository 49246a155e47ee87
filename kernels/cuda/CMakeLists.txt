# kernfuzz_cuda_object(NAME SOURCES... CODE CODES... DEPENDS FILES...): compiles the sources into NAME.o as
# one unit, since CUDA's headers take seconds to parse. A code is PTX, as compute_80, or else as sm_80. CMake's
# own CUDA language would add seconds to every first configuration, and hand nvcc the flags of another
# compiler.
function(kernfuzz_cuda_object name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "CODE;DEPENDS")
  list(TRANSFORM arg_CODE REPLACE "^[a-z]+_(.+)$" "-gencode=arch=compute_\\1,code=\\0")
  list(TRANSFORM arg_UNPARSED_ARGUMENTS REPLACE "(.+)" "#include \"\\1\"\n" OUTPUT_VARIABLE lines)
  string(JOIN "" text ${lines})
  file(GENERATE OUTPUT ${name}.cu CONTENT "${text}")
  add_custom_command(OUTPUT ${name}.o
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++17 ${arg_CODE} -lineinfo
            -Xcompiler -fPIC,-fvisibility=hidden -I${PROJECT_SOURCE_DIR}
            -c ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu -o ${name}.o
    DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu ${arg_UNPARSED_ARGUMENTS} ${arg_DEPENDS}
    COMMENT "Building CUDA object ${name}.o" VERBATIM)
endfunction()

file(GLOB sources *.cu)
file(GLOB headers *.cuh *.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR})
file(GLOB hopper_sources hopper_*.cu)
file(GLOB nvfp4_sources nvfp4_*.cu)
list(REMOVE_ITEM sources ${hopper_sources} ${nvfp4_sources})
kernfuzz_cuda_object(kernels ${sources} CODE compute_80 sm_80 DEPENDS ${headers})
kernfuzz_cuda_object(hopper ${hopper_sources} CODE compute_90a sm_90a DEPENDS ${headers})
set(nvfp4_code compute_80 sm_80)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND nvfp4_code compute_100a)
endif()
kernfuzz_cuda_object(nvfp4 ${nvfp4_sources} CODE ${nvfp4_code} DEPENDS ${headers})

add_library(kernfuzz_cuda_kernels STATIC targets.cpp tensor_map.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/kernels.o ${CMAKE_CURRENT_BINARY_DIR}/hopper.o
  ${CMAKE_CURRENT_BINARY_DIR}/nvfp4.o)
target_include_directories(kernfuzz_cuda_kernels PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(kernfuzz_cuda_kernels PUBLIC CUDA::cudart PRIVATE kernfuzz_abi)
set_target_properties(kernfuzz_cuda_kernels PROPERTIES CXX_VISIBILITY_PRESET hidden)

kernfuzz_plugin(cuda ${KERNFUZZ_PARTS_DIR} plugin.cpp)
target_link_libraries(plugin_cuda PRIVATE kernfuzz_cuda_kernels)
