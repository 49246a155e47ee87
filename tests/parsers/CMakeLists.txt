add_executable(dump_tensors dump_tensors.cpp)
target_link_libraries(dump_tensors PRIVATE kernfuzz_readers)

if(NOT KERNFUZZ_SANITIZE)
  return()
endif()
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS -fsanitize=fuzzer)
check_cxx_source_compiles([[extern "C" int LLVMFuzzerTestOneInput() { return 0; }]] KERNFUZZ_CAN_FUZZ_PARSERS)
if(NOT KERNFUZZ_CAN_FUZZ_PARSERS)
  message(STATUS "kernfuzz: no libFuzzer, so the parsers are not fuzzed")
  add_custom_target(parser_fuzzer)
  return()
endif()

# The parsers are instrumented where they are, since copies would double their time in the compiler.
# Other tests run much of core/, and tracing its comparisons would slow them.
set(counters -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,stack-depth,indirect-calls)
target_compile_options(kernfuzz_readers PRIVATE -fsanitize=fuzzer-no-link)
foreach(library base cases case_reader)
  target_compile_options(kernfuzz_${library} PRIVATE ${counters})
endforeach()
set_source_files_properties(
  ${PROJECT_SOURCE_DIR}/properties/declare/declaration.cpp
  ${PROJECT_SOURCE_DIR}/core/runner/compile.cpp
  TARGET_DIRECTORY kernfuzz_properties kernfuzz_runner
  PROPERTIES COMPILE_OPTIONS "${counters}" SKIP_PRECOMPILE_HEADERS ON)

# A copy, because the emulator's library must load into programs that have no libFuzzer.
file(GLOB ptx_sources ${PROJECT_SOURCE_DIR}/emulator/ptx/*.cpp)
add_library(ptx_parser OBJECT ${ptx_sources} ${PROJECT_SOURCE_DIR}/emulator/text.cpp)
target_include_directories(ptx_parser PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(ptx_parser PRIVATE -O0 -fsanitize=fuzzer-no-link)
set_target_properties(ptx_parser PROPERTIES UNITY_BUILD ON)

add_executable(parser_fuzzer parser_fuzzer.cpp)
target_link_libraries(parser_fuzzer PRIVATE kernfuzz_readers kernfuzz_properties kernfuzz_runner
  ptx_parser)
target_link_options(parser_fuzzer PRIVATE -fsanitize=fuzzer)

foreach(parser binary_tensors text_tensors case_file declaration depfile ptx)
  add_test(NAME parsers.${parser} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fuzz.sh $<TARGET_FILE:parser_fuzzer>
    ${parser} "" -seed=1 -runs=4000)
endforeach()
