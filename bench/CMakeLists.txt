add_executable(scorecard fault_file.cpp scorecard.cpp usual_test.cpp)
target_link_libraries(scorecard PRIVATE kernfuzz_guided)
target_compile_definitions(scorecard PRIVATE KERNFUZZ_BUILD_DIR="${PROJECT_BINARY_DIR}"
  KERNFUZZ_CAUSES="${CMAKE_CURRENT_SOURCE_DIR}/causes.txt"
  KERNFUZZ_CUDA_FAULTS="${PROJECT_SOURCE_DIR}/kernels/faulty/cuda/faults")
set_target_properties(scorecard PROPERTIES UNITY_BUILD ON)
add_dependencies(scorecard kernfuzz-worker plugin_cpu plugin_faulty plugin_faulty_cuda)
if(NOT KERNFUZZ_SANITIZE)
  add_test(NAME scorecard.quick COMMAND scorecard --quick)
  set_tests_properties(scorecard.quick PROPERTIES PROCESSORS 2 COST 300)
endif()

add_executable(result_hashes result_hashes.cpp)
target_link_libraries(result_hashes PRIVATE kernfuzz_fuzz)
target_compile_definitions(result_hashes PRIVATE KERNFUZZ_BUILD_DIR="${PROJECT_BINARY_DIR}")

find_package(benchmark CONFIG QUIET)
if(benchmark_FOUND AND KERNFUZZ_HAVE_TORCH)
  add_executable(kernels_bench kernels_bench.cpp)
  target_link_libraries(kernels_bench PRIVATE kernfuzz_cpu_kernels kernfuzz_libtorch benchmark::benchmark)
endif()

if(benchmark_FOUND)
  add_executable(stages_bench stages_bench.cpp)
  target_link_libraries(stages_bench PRIVATE kernfuzz_fuzz benchmark::benchmark)
  target_compile_definitions(stages_bench PRIVATE KERNFUZZ_BUILD_DIR="${PROJECT_BINARY_DIR}"
    KERNFUZZ_HAVE_CUDA=$<TARGET_EXISTS:plugin_cuda>)
  add_dependencies(stages_bench kernfuzz-worker plugin_cpu)
  if(TARGET plugin_cuda)
    add_dependencies(stages_bench emulator plugin_cuda)
  endif()
endif()
