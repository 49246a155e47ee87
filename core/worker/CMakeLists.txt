kernfuzz_sources(sources *.cpp)
list(REMOVE_ITEM sources gpu_allocator.cpp)
add_executable(kernfuzz-worker ${sources})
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
