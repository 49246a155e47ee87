set(folder ${KERNFUZZ_PARTS_DIR}/emulator)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS lacking.txt)
file(STRINGS lacking.txt lacking REGEX "^[^#]")
string(REGEX REPLACE "([A-Za-z0-9_]+)[ ;]*" "KFEMU_LACKING(\\1)\n" lacking "${lacking}")
file(CONFIGURE OUTPUT lacking.inc CONTENT "${lacking}")

add_library(kernfuzz-emulator SHARED allocation.cpp api.cpp attributes.cpp caller.cpp copies.cpp
  errors.cpp fatbin.cpp kernel_attributes.cpp lacking.cpp launch.cpp registry.cpp report_json.cpp
  streams.cpp)
target_include_directories(kernfuzz-emulator PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kernfuzz-emulator PRIVATE kernfuzz_executor Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(kernfuzz-emulator PRIVATE -O1)
# Its own calls must not bind to a real runtime that PyTorch has loaded.
target_link_options(kernfuzz-emulator PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:-Bsymbolic)
set_target_properties(kernfuzz-emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}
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

# A plugin asks for a runtime by its soname, which is also the version of each symbol. These
# libraries give it both, and bring in the emulator.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
foreach(major 12 13)
  set(versions ${CMAKE_CURRENT_BINARY_DIR}/cudart_${major}.map)
  file(CONFIGURE OUTPUT ${versions} CONTENT "libcudart.so.${major} {};\n")
  add_library(cudart_${major} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(cudart_${major} PRIVATE kernfuzz-emulator)
  target_link_options(cudart_${major} PRIVATE LINKER:--no-as-needed "LINKER:--version-script=${versions}")
  set_target_properties(cudart_${major} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}
    OUTPUT_NAME cudart SUFFIX .so.${major} BUILD_RPATH_USE_ORIGIN ON)
  add_dependencies(emulator cudart_${major})
endforeach()
