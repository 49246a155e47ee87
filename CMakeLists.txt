cmake_minimum_required(VERSION 3.22)
project(kernfuzz VERSION 0.1.0 LANGUAGES CXX)

option(KERNFUZZ_SANITIZE "Build with AddressSanitizer and UBSan, and without LibTorch" OFF)
option(KERNFUZZ_MANYLINUX "Link the C++ library statically, for ci/wheel" OFF)

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/embed.cmake)

# The build tree has the layout of an installation, so the program finds its parts the same way.
set(KERNFUZZ_PARTS_DIR ${PROJECT_BINARY_DIR}/lib/kernfuzz)

add_library(kernfuzz_abi INTERFACE)
target_include_directories(kernfuzz_abi INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(kernfuzz_abi SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})

add_custom_target(program ALL)
add_custom_target(plugins ALL)

foreach(folder emulator core oracles properties fuzz ops cli kernels python)
  add_subdirectory(${folder})
endforeach()

# Built so that they are linted; the tests compile them as users do.
kernfuzz_sources(cpp_examples examples/*.cpp)
add_library(examples OBJECT ${cpp_examples})
target_link_libraries(examples PRIVATE kernfuzz_abi)

include(cmake/install.cmake)

enable_testing()
if(KERNFUZZ_HAVE_HIGHWAY)
  add_subdirectory(bench)
endif()
if(GTest_FOUND)
  add_subdirectory(tests)
endif()
