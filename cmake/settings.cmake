if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_compile_definitions(KERNFUZZ_VERSION="${PROJECT_VERSION}")
# Without contraction, a seed gives the same values whether or not the machine has FMA.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi -fopenmp-simd -ffp-contract=off
                    -fno-math-errno -fno-trapping-math)

if(KERNFUZZ_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -D_GLIBCXX_ASSERTIONS")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# An old system's C++ library lacks much that C++20 needs, so each file has its own copy.
if(KERNFUZZ_MANYLINUX)
  add_link_options(-static-libstdc++ LINKER:--as-needed LINKER:--strip-debug)
  # A plugin keeps its copy to itself. The programs share theirs: see python/wheel/relink.py.
  string(APPEND CMAKE_MODULE_LINKER_FLAGS " -Wl,--exclude-libs,libstdc++.a")
  string(APPEND CMAKE_SHARED_LINKER_FLAGS " -Wl,--exclude-libs,libstdc++.a")
  # Before glibc 2.34, the last three are not in libc. libgcc has newer helpers than libgcc_s.
  string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -lgcc -ldl -lrt -pthread")
endif()

# kernfuzz_sources(VARIABLE PATTERN...): the files that match. Each pattern is within one folder.
function(kernfuzz_sources variable)
  set(all)
  foreach(pattern IN LISTS ARGN)
    file(GLOB files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${pattern})
    list(APPEND all ${files})
    # A new file changes the folder's time. CONFIGURE_DEPENDS would make every build look out of date.
    get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR}/${pattern} DIRECTORY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder})
  endforeach()
  set(${variable} ${all} PARENT_SCOPE)
endfunction()

# kernfuzz_library(NAME SOURCES... USES LIBRARIES...): one folder of the harness.
function(kernfuzz_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  add_library(kernfuzz_${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  target_include_directories(kernfuzz_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(kernfuzz_${name} PUBLIC ${arg_USES})
  # Optimising instrumented code is slow, and the tests spend little time in these folders.
  if(KERNFUZZ_SANITIZE AND name MATCHES "^(explain|fuzz|guided|minimize|verify)$")
    target_compile_options(kernfuzz_${name} PRIVATE -O0)
  endif()
  # Most of a file's time in the compiler and in clang-tidy goes on library headers.
  set_target_properties(kernfuzz_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# kernfuzz_plugin(FAMILY FOLDER SOURCES...): builds FOLDER/FAMILY.so as the target plugin_FAMILY.
function(kernfuzz_plugin family folder)
  add_library(plugin_${family} MODULE ${ARGN})
  target_include_directories(plugin_${family} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(plugin_${family} PRIVATE kernfuzz_abi)
  set_target_properties(plugin_${family} PROPERTIES
    PREFIX "" OUTPUT_NAME ${family} LIBRARY_OUTPUT_DIRECTORY ${folder} CXX_VISIBILITY_PRESET hidden)
endfunction()

# kernfuzz_skipped_test(NAME REASON): stands for a test that this build lacks something for.
function(kernfuzz_skipped_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")
endfunction()

# A launcher such as ccache shares objects between checkouts, which precompiled headers would stop.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  include(${CMAKE_CURRENT_LIST_DIR}/precompiled.cmake)
  cmake_language(DEFER CALL kernfuzz_precompile)
endif()
