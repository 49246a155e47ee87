kernfuzz_library(guided case_bytes.cpp engine.cpp features.cpp hints.cpp pool.cpp USES kernfuzz_fuzz)

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS -fsanitize=fuzzer)
set(CMAKE_REQUIRED_QUIET ON)
check_cxx_source_compiles([[
  extern "C" int LLVMFuzzerTestOneInput(const unsigned char*, unsigned long) { return 0; }]]
  KERNFUZZ_HAVE_LIBFUZZER)
if(NOT KERNFUZZ_HAVE_LIBFUZZER)
  message(STATUS "kernfuzz: no libFuzzer, which comes with Clang, so --engine guided is left out")
  return()
endif()

# It is linked with libFuzzer, but not instrumented: the code that matters runs in a worker.
add_executable(kernfuzz-guide guide_main.cpp)
target_link_libraries(kernfuzz-guide PRIVATE kernfuzz_guided)
target_link_options(kernfuzz-guide PRIVATE -fsanitize=fuzzer)
set_target_properties(kernfuzz-guide PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${KERNFUZZ_PARTS_DIR})
add_dependencies(program kernfuzz-guide)

add_executable(engines ${PROJECT_SOURCE_DIR}/bench/engines.cpp)
target_link_libraries(engines PRIVATE kernfuzz_guided)
target_compile_definitions(engines PRIVATE KERNFUZZ_BUILD_DIR="${PROJECT_BINARY_DIR}")
set_target_properties(engines PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
add_dependencies(engines kernfuzz-guide kernfuzz-worker plugin_faulty)
