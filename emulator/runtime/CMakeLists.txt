set(folder ${KERNFUZZ_PARTS_DIR}/emulator)

kernfuzz_unsupported_stubs(runtime unsupported.txt runtime.inc)
kernfuzz_unsupported_stubs(driver ../driver/unsupported.txt driver.inc)

# The linker reads this script, which defines each alias as its function's address.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../driver/aliases.txt)
file(STRINGS ../driver/aliases.txt lines REGEX "^[^#]")
set(aliases "")
foreach(line IN LISTS lines)
  string(REGEX MATCHALL "[A-Za-z0-9_]+" names "${line}")
  list(POP_FRONT names function)
  foreach(name IN LISTS names)
    string(APPEND aliases "${name} = ${function};\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT aliases.ld CONTENT "${aliases}")

kernfuzz_sources(runtime_sources *.cpp)
kernfuzz_sources(driver_sources ../driver/*.cpp)
list(REMOVE_ITEM runtime_sources version.cpp)
add_library(kernfuzz-emulator SHARED ${runtime_sources} ${driver_sources})
target_include_directories(kernfuzz-emulator PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kernfuzz-emulator PRIVATE kernfuzz_executor Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(kernfuzz-emulator PRIVATE -O1)
# Its own calls must not bind to a real runtime that PyTorch has loaded.
target_link_options(kernfuzz-emulator PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:-Bsymbolic
  ${CMAKE_CURRENT_BINARY_DIR}/aliases.ld)
# It is loaded before the program's own libraries, which may need a newer C++ library than this one.
if(NOT KERNFUZZ_SANITIZE)
  set(own_cpp_library -static-libstdc++ -static-libgcc)
endif()
target_link_options(kernfuzz-emulator PRIVATE ${own_cpp_library})
set_target_properties(kernfuzz-emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}
  LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/aliases.ld
  CXX_VISIBILITY_PRESET hidden UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

foreach(library zstd lz4)
  string(TOUPPER ${library} name)
  find_path(${name}_INCLUDE_DIR ${library}.h)
  find_library(${name}_LIBRARY ${library})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    target_compile_definitions(kernfuzz-emulator PRIVATE KERNFUZZ_HAVE_${name})
    target_include_directories(kernfuzz-emulator SYSTEM PRIVATE ${${name}_INCLUDE_DIR})
    target_link_libraries(kernfuzz-emulator PRIVATE ${${name}_LIBRARY})
  else()
    message(STATUS "kernfuzz: no ${library} (Debian: lib${library}-dev), so emulating CUDA plugins "
      "compressed with it needs nvcc's --no-compress")
  endif()
endforeach()

add_custom_target(emulator)
add_dependencies(program emulator)

# Programs ask for the runtime and the driver by these file names. Each brings in the emulator.
function(kernfuzz_stand_in target name suffix source)
  add_library(${target} SHARED ${source})
  target_link_libraries(${target} PRIVATE kernfuzz-emulator)
  target_link_options(${target} PRIVATE LINKER:--no-as-needed ${own_cpp_library})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} OUTPUT_NAME ${name}
    SUFFIX ${suffix} BUILD_RPATH_USE_ORIGIN ON)
  add_dependencies(emulator ${target})
endfunction()

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
kernfuzz_stand_in(cuda_driver cuda .so.1 ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
foreach(version 12090 13000)
  math(EXPR major "${version} / 1000")
  kernfuzz_stand_in(cudart_${major} cudart .so.${major} version.cpp)
  target_compile_definitions(cudart_${major} PRIVATE KERNFUZZ_CUDART_VERSION=${version})
  # The file's name is also the version of each symbol that a program asks it for.
  set(versions ${CMAKE_CURRENT_BINARY_DIR}/cudart_${major}.map)
  file(CONFIGURE OUTPUT ${versions}
    CONTENT "libcudart.so.${major} { global: cudaRuntimeGetVersion; local: *; };\n")
  target_link_options(cudart_${major} PRIVATE "LINKER:--version-script=${versions}")
endforeach()
