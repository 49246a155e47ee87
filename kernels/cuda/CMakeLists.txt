# kernfuzz_cuda_object(NAME ARCH CODE SOURCES... DEPENDS FILES...): compiles the sources into NAME.o as
# one unit, since CUDA's headers take seconds to parse. ARCH and CODE are nvcc's -arch and -code. CMake's
# own CUDA language would add seconds to every first configuration, and hand nvcc the flags of another
# compiler.
function(kernfuzz_cuda_object name arch code)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" DEPENDS)
  list(TRANSFORM arg_UNPARSED_ARGUMENTS REPLACE "(.+)" "#include \"\\1\"\n" OUTPUT_VARIABLE lines)
  string(JOIN "" text ${lines})
  file(GENERATE OUTPUT ${name}.cu CONTENT "${text}")
  add_custom_command(OUTPUT ${name}.o
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++17 -arch=${arch} -code=${code} -lineinfo
            -Xcompiler -fPIC,-fvisibility=hidden -I${PROJECT_SOURCE_DIR}
            -c ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu -o ${name}.o
    DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu ${arg_UNPARSED_ARGUMENTS} ${arg_DEPENDS}
    COMMENT "Building CUDA object ${name}.o" VERBATIM)
endfunction()

file(GLOB sources *.cu)
file(GLOB headers *.cuh *.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR})
file(GLOB hopper_sources hopper_*.cu)
list(REMOVE_ITEM sources ${hopper_sources})
kernfuzz_cuda_object(kernels compute_80 compute_80,sm_80 ${sources} DEPENDS ${headers})
kernfuzz_cuda_object(hopper compute_90a compute_90a,sm_90a ${hopper_sources} DEPENDS ${headers})

add_library(kernfuzz_cuda_kernels STATIC targets.cpp tensor_map.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/kernels.o ${CMAKE_CURRENT_BINARY_DIR}/hopper.o)
target_include_directories(kernfuzz_cuda_kernels PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(kernfuzz_cuda_kernels PUBLIC CUDA::cudart PRIVATE kernfuzz_abi)
set_target_properties(kernfuzz_cuda_kernels PROPERTIES CXX_VISIBILITY_PRESET hidden)

kernfuzz_plugin(cuda ${KERNFUZZ_PARTS_DIR} plugin.cpp)
target_link_libraries(plugin_cuda PRIVATE kernfuzz_cuda_kernels)
