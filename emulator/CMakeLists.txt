# The executor. It uses nothing else of the project's.
kernfuzz_sources(ptx_sources ptx/*.cpp)
kernfuzz_sources(program_sources program/*.cpp)
kernfuzz_sources(machine_sources machine/*.cpp)
kernfuzz_sources(instruction_sources instructions/*.cpp)
# Compiled apart, since it takes as long as a quarter of the rest.
list(REMOVE_ITEM instruction_sources instructions/vector_products.cpp)
set(loading text.cpp ${ptx_sources} ${program_sources})
set(running device.cpp device_memory.cpp limits.cpp ${machine_sources})

add_library(kernfuzz_executor STATIC ${loading} ${running} ${instruction_sources}
  instructions/vector_products.cpp)
target_include_directories(kernfuzz_executor PUBLIC ${PROJECT_SOURCE_DIR})
set_target_properties(kernfuzz_executor PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_MODE GROUP CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
foreach(group loading running instruction_sources)
  set_source_files_properties(${${group}} PROPERTIES UNITY_GROUP ${group})
endforeach()
# Registers are read as 32-bit and as 64-bit lanes. A loop over lanes is four vectors, so unrolling
# would only slow the build.
target_compile_options(kernfuzz_executor PRIVATE -fno-strict-aliasing -fno-unroll-loops
  -fno-trapping-math)
# A loop over lanes may have no vector form, as when it calls libm.
target_compile_options(kernfuzz_executor PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
# Without AVX2 and FMA it would be several times slower. A worker checks for them before loading it.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(kernfuzz_executor PRIVATE -march=x86-64-v3)
endif()

# Writes OUTPUT, with a line KFEMU_UNSUPPORTED(API, NAME) for each name in the file LIST.
function(kernfuzz_unsupported_stubs api list output)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list})
  file(STRINGS ${list} names REGEX "^[^#]")
  string(REGEX REPLACE "([A-Za-z0-9_]+)[ ;]*" "KFEMU_UNSUPPORTED(${api}, \\1)\n" names "${names}")
  file(CONFIGURE OUTPUT ${output} CONTENT "${names}")
endfunction()

add_subdirectory(runtime)
add_subdirectory(blas)
