# cuBLAS's products, computed on the host. They are a part of the emulator's library.
kernfuzz_unsupported_stubs(cuBLAS unsupported.txt unsupported.inc)

kernfuzz_sources(sources *.cpp)
add_library(kernfuzz_blas OBJECT ${sources})
target_include_directories(kernfuzz_blas PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(kernfuzz_blas PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(kernfuzz_blas PRIVATE -O1)

# Only the arithmetic needs to be fast.
set(fast -O3 -ffp-contract=fast)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND fast -march=x86-64-v3)
endif()
set_source_files_properties(product.cpp PROPERTIES COMPILE_OPTIONS "${fast}")

target_link_libraries(kernfuzz-emulator PRIVATE kernfuzz_blas)
