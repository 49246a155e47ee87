# Parsing library headers is much of a unit's time in the compiler and in clang-tidy, so targets
# share precompiled ones. Clang wants the same code generation options on both sides: there is one
# header for each set of options that several targets have.

include(${CMAKE_CURRENT_LIST_DIR}/compiled_targets.cmake)

# kernfuzz_links(VARIABLE TARGET LIBRARY): whether TARGET is LIBRARY or uses it, directly or not.
function(kernfuzz_links variable target library)
  set(queue ${target})
  set(seen)
  while(queue AND NOT library IN_LIST queue)
    list(POP_FRONT queue next)
    if(TARGET ${next} AND NOT next IN_LIST seen)
      list(APPEND seen ${next})
      get_property(own TARGET ${next} PROPERTY LINK_LIBRARIES)
      get_property(passed_on TARGET ${next} PROPERTY INTERFACE_LINK_LIBRARIES)
      list(APPEND queue ${own} ${passed_on})
    endif()
  endwhile()
  if(queue)
    set(${variable} ON PARENT_SCOPE)
  else()
    set(${variable} OFF PARENT_SCOPE)
  endif()
endfunction()

# kernfuzz_share_headers(NAME LIBRARY HEADERS... USES LIBRARIES...): for each target that links
# LIBRARY and has no precompiled header yet.
function(kernfuzz_share_headers name library)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" USES)
  list(TRANSFORM arg_UNPARSED_ARGUMENTS REPLACE ".+" "<\\0>" OUTPUT_VARIABLE headers)
  kernfuzz_compiled_targets(targets ${PROJECT_SOURCE_DIR})
  set(keys)
  foreach(target IN LISTS targets)
    kernfuzz_links(linked ${target} ${library})
    get_property(reused TARGET ${target} PROPERTY PRECOMPILE_HEADERS_REUSE_FROM)
    get_property(own TARGET ${target} PROPERTY PRECOMPILE_HEADERS)
    if(linked AND NOT reused AND NOT own)
      get_property(options TARGET ${target} PROPERTY COMPILE_OPTIONS)
      list(FILTER options EXCLUDE REGEX "^-W")
      string(MD5 key "${options}")
      string(SUBSTRING ${key} 0 6 key)
      list(APPEND keys ${key})
      list(APPEND users_${key} ${target})
      set(options_${key} ${options})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES keys)
  set(empty ${PROJECT_BINARY_DIR}/precompiled/empty.cpp)
  file(CONFIGURE OUTPUT ${empty} CONTENT "")
  foreach(key IN LISTS keys)
    list(LENGTH users_${key} count)
    if(count LESS 2)
      continue()
    endif()
    set(owner precompiled_${name}_${key})
    add_library(${owner} OBJECT EXCLUDE_FROM_ALL ${empty})
    set_target_properties(${owner} PROPERTIES
      COMPILE_OPTIONS "${options_${key}}" EXPORT_COMPILE_COMMANDS OFF)
    target_link_libraries(${owner} PRIVATE ${arg_USES})
    target_precompile_headers(${owner} PRIVATE ${headers})
    foreach(target IN LISTS users_${key})
      target_precompile_headers(${target} REUSE_FROM ${owner})
      # A program would have -fPIE, which does not match.
      target_compile_options(${target} PRIVATE -fPIC)
    endforeach()
  endforeach()
endfunction()

function(kernfuzz_precompile)
  if(KERNFUZZ_HAVE_TORCH)
    kernfuzz_share_headers(libtorch kernfuzz_libtorch torch/nn/modules/activation.h
      USES kernfuzz_libtorch)
  endif()
  kernfuzz_share_headers(harness kernfuzz_base
    algorithm array atomic bit charconv chrono cmath deque filesystem fstream functional future map
    memory mutex numeric optional random set span sstream string thread vector
    fmt/ranges.h nlohmann/json.hpp rapidcheck.h
    USES ${KERNFUZZ_FMT} nlohmann_json::nlohmann_json rapidcheck)
endfunction()
