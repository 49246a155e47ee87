# Builds the torch.* plugin alone, against the PyTorch of a Python, for a kernfuzz that was built
# elsewhere. If that PyTorch has CUDA, the targets run on a GPU too. See docs/testing.md.
cmake_minimum_required(VERSION 3.22)
project(kernfuzz_libtorch LANGUAGES CXX)

find_path(KERNFUZZ_INCLUDE_DIR kernfuzz/abi.h PATHS ${CMAKE_INSTALL_PREFIX}/include NO_DEFAULT_PATH)
if(NOT KERNFUZZ_INCLUDE_DIR)
  message(FATAL_ERROR "Set CMAKE_INSTALL_PREFIX to the folder that kernfuzz is installed in")
endif()

find_program(PYTHON python3 REQUIRED)
# Its own CMake package takes many seconds, and needs more of CUDA than the headers.
execute_process(
  COMMAND ${PYTHON} -c
    "import torch; print(torch.__path__[0], torch.__version__, torch.version.cuda, sep=';', end='')"
  OUTPUT_VARIABLE facts RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "${PYTHON} cannot import PyTorch; -DPYTHON=PATH picks another interpreter")
endif()
list(POP_FRONT facts torch_dir torch_version torch_cuda)
if(torch_version VERSION_LESS 2.10)
  message(FATAL_ERROR "The plugin needs PyTorch 2.10 or later, and ${PYTHON} has ${torch_version}")
endif()

add_library(plugin MODULE bridge.cpp mha.cpp rows.cpp sdpa.cpp snippet.cpp)
include(../../cmake/embed.cmake)
kernfuzz_embed(plugin identity_attention identity_attention.py identity_attention.hpp)
target_compile_features(plugin PRIVATE cxx_std_20)
target_include_directories(plugin PRIVATE ../.. ${KERNFUZZ_INCLUDE_DIR})
target_include_directories(plugin SYSTEM PRIVATE
  ${torch_dir}/include ${torch_dir}/include/torch/csrc/api/include)
target_link_directories(plugin PRIVATE ${torch_dir}/lib)
target_link_libraries(plugin PRIVATE torch_cpu c10)
set_target_properties(plugin PROPERTIES UNITY_BUILD ON
  PREFIX "" OUTPUT_NAME torch CXX_VISIBILITY_PRESET hidden INSTALL_RPATH ${torch_dir}/lib
  BUILD_WITH_INSTALL_RPATH ON)

if(torch_cuda STREQUAL None)
  message(STATUS "kernfuzz: PyTorch ${torch_version} has no CUDA, so torch.* runs on a CPU only")
else()
  find_package(CUDAToolkit REQUIRED)
  target_compile_definitions(plugin PRIVATE KERNFUZZ_TORCH_CUDA)
  target_include_directories(plugin SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_directories(plugin PRIVATE ${CMAKE_INSTALL_PREFIX}/lib/kernfuzz)
  target_link_libraries(plugin PRIVATE torch_cuda c10_cuda kernfuzz-allocator)
  set_property(TARGET plugin APPEND PROPERTY INSTALL_RPATH $ORIGIN)
endif()

install(TARGETS plugin DESTINATION lib/kernfuzz)
