# Each command's own file is in the program; what they share is a library.
kernfuzz_sources(commands *_command.cpp)
kernfuzz_sources(shared *.cpp)
list(REMOVE_ITEM shared ${commands} main.cpp command_line.cpp)
kernfuzz_library(cli ${shared} USES kernfuzz_fuzz)

add_subdirectory(export)
add_subdirectory(report)

add_executable(kernfuzz main.cpp command_line.cpp ${commands})
target_link_libraries(kernfuzz PRIVATE kernfuzz_cli kernfuzz_export kernfuzz_guided kernfuzz_minimize
  kernfuzz_report CLI11::CLI11)
# None of this is hot, and most of its time in the compiler goes on headers.
target_compile_options(kernfuzz PRIVATE -O1)
target_compile_options(kernfuzz_cli PRIVATE -O1)
set_source_files_properties(command_line.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(kernfuzz PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12 RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(program kernfuzz)
