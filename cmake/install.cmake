# What the program reads at run time is also placed in the build tree, in the same layout.
foreach(pattern *.cpp *.cu *.py)
  kernfuzz_sources(examples examples/${pattern})
  foreach(example IN LISTS examples)
    configure_file(${example} share/kernfuzz/${example} COPYONLY)
  endforeach()
endforeach()
foreach(header abi.h target.hpp)
  configure_file(include/kernfuzz/${header} include/kernfuzz/${header} COPYONLY)
endforeach()
configure_file(${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h include/dlpack/dlpack.h COPYONLY)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/share DESTINATION .)

# The programs and plugins that are built into KERNFUZZ_PARTS_DIR.
include(${CMAKE_CURRENT_LIST_DIR}/compiled_targets.cmake)
kernfuzz_compiled_targets(targets ${PROJECT_SOURCE_DIR})
set(parts)
foreach(target IN LISTS targets)
  get_target_property(runtime ${target} RUNTIME_OUTPUT_DIRECTORY)
  get_target_property(library ${target} LIBRARY_OUTPUT_DIRECTORY)
  if(runtime STREQUAL KERNFUZZ_PARTS_DIR OR library STREQUAL KERNFUZZ_PARTS_DIR)
    list(APPEND parts ${target})
  endif()
endforeach()
# install(TARGETS) would pad a file's search path in the build tree with empty entries, which the
# loader takes for the working folder. So the files are installed as they are.
function(kernfuzz_install_built folder component)
  foreach(target IN LISTS ARGN)
    install(PROGRAMS $<TARGET_FILE:${target}> DESTINATION ${folder} COMPONENT ${component})
  endforeach()
endfunction()
# LibTorch is too large to take along, so its plugin keeps the path that it was built against, and
# is a component that a wheel leaves out.
if(KERNFUZZ_HAVE_TORCH)
  list(REMOVE_ITEM parts plugin_torch)
  kernfuzz_install_built(lib/kernfuzz libtorch plugin_torch)
endif()
set(emulator_parts kernfuzz-emulator cuda_driver cudart_12 cudart_13)
kernfuzz_install_built(lib/kernfuzz/emulator Unspecified ${emulator_parts})
kernfuzz_install_built(bin Unspecified kernfuzz)
kernfuzz_install_built(lib/kernfuzz Unspecified ${parts})
add_custom_target(portable_parts)
add_dependencies(portable_parts kernfuzz ${parts} ${emulator_parts})

set(bundled bin/kernfuzz)
foreach(target IN LISTS parts)
  list(APPEND bundled lib/kernfuzz/$<TARGET_FILE_NAME:${target}>)
endforeach()
foreach(target IN LISTS emulator_parts)
  list(APPEND bundled lib/kernfuzz/emulator/$<TARGET_FILE_NAME:${target}>)
endforeach()
# As seen from bin, lib/kernfuzz and lib/kernfuzz/emulator; and the emulator, from beside it.
set(bundle_rpath "$ORIGIN/../lib/kernfuzz/deps:$ORIGIN/deps:$ORIGIN/../deps:$ORIGIN/../emulator")
foreach(target kernfuzz ${parts} ${emulator_parts})
  # This reserves room in the file for the search path that bundle.cmake writes.
  set_target_properties(${target} PROPERTIES BUILD_RPATH ${bundle_rpath})
  # Unlike a RUNPATH, an RPATH also serves the libraries that the bundled ones need.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()
# A file of each library that is compiled in. bundle.cmake adds those that it copies.
set(third_party ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h)
foreach(package CLI11 nlohmann_json fmt rapidcheck)
  file(GLOB config ${${package}_DIR}/*onfig.cmake)
  list(APPEND third_party ${config})
endforeach()
if(KERNFUZZ_HAVE_LIBFUZZER)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=include/fuzzer/FuzzedDataProvider.h
    OUTPUT_VARIABLE libfuzzer_header OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND third_party ${libfuzzer_header})
endif()
install(CODE "set(build_dir [[${PROJECT_BINARY_DIR}]])
  set(bundled ${bundled})
  set(third_party [[${third_party}]])
  set(bundle_rpath [[${bundle_rpath}]])")
install(SCRIPT cmake/bundle.cmake)
install(SCRIPT cmake/licences.cmake)

# The generators, oracles and checks, as a library.
install(TARGETS kernfuzz_base kernfuzz_cases kernfuzz_oracles kernfuzz_properties DESTINATION lib/kernfuzz)
install(DIRECTORY core oracles properties DESTINATION include/kernfuzz/harness
  FILES_MATCHING PATTERN "*.hpp")
install(FILES properties/testing.hpp DESTINATION include/kernfuzz)

include(CMakePackageConfigHelpers)
configure_file(cmake/kernfuzzConfig.cmake.in package/kernfuzzConfig.cmake @ONLY)
write_basic_package_version_file(package/kernfuzzConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION lib/cmake/kernfuzz)
