kernfuzz_plugin(toy ${CMAKE_CURRENT_BINARY_DIR} support/toy_plugin.cpp)

kernfuzz_plugin(patched ${CMAKE_CURRENT_BINARY_DIR} support/patched_norms.cpp)

kernfuzz_plugin(gate ${CMAKE_CURRENT_BINARY_DIR} support/gate_norm.cpp)

add_library(test_support INTERFACE)
target_link_libraries(test_support INTERFACE kernfuzz_fuzz GTest::gtest_main)
target_compile_definitions(test_support INTERFACE
  KERNFUZZ_CORPUS_DIR="${PROJECT_SOURCE_DIR}/corpus"
  KERNFUZZ_BUILD_DIR="${PROJECT_BINARY_DIR}"
  KERNFUZZ_TOY_PLUGIN="$<TARGET_FILE:plugin_toy>")

include(GoogleTest)

# The folders here mirror those of the source.
set(folders core oracles properties fuzz ops cli kernels python)

list(TRANSFORM folders APPEND /*_test.cpp OUTPUT_VARIABLE patterns)
kernfuzz_sources(core_sources ${patterns})
add_executable(core_tests ${core_sources} support/naive.cpp)
target_link_libraries(core_tests PRIVATE test_support kernfuzz_guided kernfuzz_minimize
  kernfuzz_verify)
target_compile_options(core_tests PRIVATE -O1)
set_target_properties(core_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
add_dependencies(core_tests plugin_toy plugin_gate kernfuzz-worker)
gtest_discover_tests(core_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_VALUES)

if(KERNFUZZ_HAVE_TORCH)
  add_executable(libtorch_tests kernels/libtorch/fp64_test.cpp kernels/libtorch/mha_faults_test.cpp)
  target_link_libraries(libtorch_tests PRIVATE test_support kernfuzz_libtorch)
  set_target_properties(libtorch_tests PROPERTIES UNITY_BUILD ON)
  gtest_discover_tests(libtorch_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_VALUES)
endif()

add_subdirectory(parsers)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR})
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/emulator/CMakeLists.txt)
  add_subdirectory(emulator)
endif()

# The tests of the program as users run it.
find_package(Python3 COMPONENTS Interpreter QUIET)
if(Python3_FOUND)
  execute_process(COMMAND ${Python3_EXECUTABLE} -c "import pytest" RESULT_VARIABLE no_pytest ERROR_QUIET)
endif()
if(NOT Python3_FOUND OR no_pytest)
  message(STATUS "kernfuzz: no Python with pytest, so the command-line tests are left out")
elseif(NOT KERNFUZZ_SANITIZE)
  list(TRANSFORM folders APPEND /test_*.py OUTPUT_VARIABLE patterns)
  kernfuzz_sources(modules ${patterns})
  foreach(module IN LISTS modules)
    string(REGEX REPLACE "^(.*)/test_(.*)\\.py$" "\\1.\\2" name ${module})
    add_test(NAME ${name}
      COMMAND ${Python3_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${module})
    # The longest start first, so that no core is idle at the end.
    set(cost 100)
    if(name MATCHES "torch|jax|verify|readme")
      set(cost 200)
    endif()
    set_tests_properties(${name} PROPERTIES COST ${cost} SKIP_RETURN_CODE 77 ENVIRONMENT
      "KERNFUZZ_SKIP_CODE=77;KERNFUZZ_BUILD_DIR=${PROJECT_BINARY_DIR};KERNFUZZ_CMAKE=${CMAKE_COMMAND};KERNFUZZ_CXX=${CMAKE_CXX_COMPILER}")
  endforeach()
endif()
