# What the program reads at run time is also placed in the build tree, in the same layout.
foreach(op attention group_norm layer_norm rms_norm softmax)
  foreach(example ${op}.cpp ${op}.py)
    configure_file(examples/${example} share/kernfuzz/examples/${example} COPYONLY)
  endforeach()
endforeach()
foreach(header abi.h target.hpp)
  configure_file(include/kernfuzz/${header} include/kernfuzz/${header} COPYONLY)
endforeach()
configure_file(${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h include/dlpack/dlpack.h COPYONLY)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/share DESTINATION .)

install(TARGETS kernfuzz DESTINATION bin)
install(TARGETS kernfuzz-worker DESTINATION lib/kernfuzz)
set(bundled bin/kernfuzz lib/kernfuzz/kernfuzz-worker)
if(KERNFUZZ_HAVE_HIGHWAY)
  install(TARGETS plugin_cpu plugin_faulty DESTINATION lib/kernfuzz)
  list(APPEND bundled lib/kernfuzz/cpu.so lib/kernfuzz/faulty.so)
endif()
# LibTorch is too large to take along, so its plugin keeps the path that it was built against.
if(KERNFUZZ_HAVE_TORCH)
  set_target_properties(plugin_torch PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS plugin_torch DESTINATION lib/kernfuzz)
endif()
# This reserves room in each file for the search path that bundle.cmake writes.
set(bundle_rpath "$ORIGIN/../lib/kernfuzz/deps:$ORIGIN/deps")
foreach(target kernfuzz kernfuzz-worker plugin_cpu plugin_faulty)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${bundle_rpath})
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
