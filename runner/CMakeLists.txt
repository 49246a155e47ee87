kernfuzz_sources(compile_sources compile*.cpp)
kernfuzz_sources(python_sources python*.cpp)
kernfuzz_library(runner answer.cpp arena.cpp call_layout.cpp channel.cpp ${compile_sources} device.cpp
  memory_watch.cpp nvcc.cpp order.cpp process.cpp run_program.cpp worker.cpp ${python_sources}
  call_clock.cpp emulated_command.cpp emulation_log.cpp leftovers.cpp machine_fault.cpp sanitizer.cpp
  USES kernfuzz_cases Threads::Threads)
target_compile_definitions(kernfuzz_runner PRIVATE KERNFUZZ_COMPILER="${CMAKE_CXX_COMPILER}")

add_executable(kernfuzz-worker coverage.cpp cuda_driver.cpp emulated_device.cpp gpu_device.cpp
  gpu_memory.cpp guards.cpp host_device.cpp plugin_call.cpp plugin_file.cpp plugin_load.cpp
  worker_main.cpp)
target_link_libraries(kernfuzz-worker PRIVATE kernfuzz_runner kernfuzz_abi ${CMAKE_DL_LIBS})
# An instrumented plugin finds its coverage callbacks here.
target_link_options(kernfuzz-worker PRIVATE
  "LINKER:--dynamic-list=${CMAKE_CURRENT_SOURCE_DIR}/worker.exports")
set_target_properties(kernfuzz-worker PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
  RUNTIME_OUTPUT_DIRECTORY ${KERNFUZZ_PARTS_DIR})
add_dependencies(program kernfuzz-worker)

add_library(kernfuzz-allocator SHARED cuda_driver.cpp gpu_allocator.cpp)
target_include_directories(kernfuzz-allocator PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(kernfuzz-allocator PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(kernfuzz-allocator PROPERTIES UNITY_BUILD ON CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${KERNFUZZ_PARTS_DIR})
add_dependencies(program kernfuzz-allocator)
