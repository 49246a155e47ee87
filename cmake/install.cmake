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
# LibTorch is too large to take along, so its plugin keeps the path that it was built against, and
# is a component that a wheel leaves out.
if(KERNFUZZ_HAVE_TORCH)
  list(REMOVE_ITEM parts plugin_torch)
  set_target_properties(plugin_torch PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS plugin_torch DESTINATION lib/kernfuzz COMPONENT libtorch)
endif()
set(emulator_parts kernfuzz-emulator cudart_12 cudart_13)
install(TARGETS ${emulator_parts} DESTINATION lib/kernfuzz/emulator)
install(TARGETS kernfuzz DESTINATION bin)
install(TARGETS ${parts} DESTINATION lib/kernfuzz)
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
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${bundle_rpath})
  # Unlike a RUNPATH, an RPATH also serves the libraries that the bundled ones need.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()
install(CODE "set(build_dir [[${PROJECT_BINARY_DIR}]])
  set(bundled ${bundled})
  set(bundle_rpath [[${bundle_rpath}]])")
install(SCRIPT cmake/bundle.cmake)

# The generators, oracles and checks, as a library.
install(TARGETS kernfuzz_cases kernfuzz_oracles kernfuzz_properties DESTINATION lib/kernfuzz)
install(DIRECTORY cases oracles properties DESTINATION include/kernfuzz/harness
  FILES_MATCHING PATTERN "*.hpp")
install(FILES properties/testing.hpp DESTINATION include/kernfuzz)

include(CMakePackageConfigHelpers)
configure_file(cmake/kernfuzzConfig.cmake.in package/kernfuzzConfig.cmake @ONLY)
write_basic_package_version_file(package/kernfuzzConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION lib/cmake/kernfuzz)
