kernfuzz_sources(report report/*.cpp)
kernfuzz_library(report ${report} USES kernfuzz_minimize kernfuzz_verify)

add_subdirectory(export)

kernfuzz_sources(commands commands/*.cpp)
add_executable(kernfuzz ${commands})
target_link_libraries(kernfuzz PRIVATE kernfuzz_export kernfuzz_report CLI11::CLI11)
# None of this is hot, and most of its time in the compiler goes on headers.
target_compile_options(kernfuzz PRIVATE -O1)
target_compile_options(kernfuzz_report PRIVATE -O1)
set_source_files_properties(commands/command_line.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(kernfuzz PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(program kernfuzz)
