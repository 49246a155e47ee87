# At install time: copies the shared libraries that each of `bundled` loads, all but the C library's
# own, and makes it look for them only there. It asks ldd, because CMake's own search finds two
# copies of libgcc_s under conda; and it sets the path itself, because CMake keeps conda's in front.
set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
set(left_out "c|m|dl|rt|pthread|resolv|util|kernfuzz-emulator")
if(manylinux)
  # Every such system has these, and auditwheel checks that old ones will do.
  string(APPEND left_out "|stdc\\+\\+|gcc_s")
endif()
file(MAKE_DIRECTORY "${prefix}/lib/kernfuzz/deps")
foreach(file IN LISTS bundled)
  execute_process(COMMAND ldd "${build_dir}/${file}" OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "=> /[^\n]* \\(0x" entries "${listing}")
  foreach(entry IN LISTS entries)
    string(REGEX REPLACE "^=> (.*) \\(0x$" "\\1" library "${entry}")
    get_filename_component(name "${library}" NAME)
    if(NOT name MATCHES "^(ld-linux|lib(${left_out})\\.so)")
      # One file under the name that is asked for, since a wheel cannot hold links.
      file(REAL_PATH "${library}" real)
      file(REMOVE "${prefix}/lib/kernfuzz/deps/${name}")
      file(COPY_FILE "${real}" "${prefix}/lib/kernfuzz/deps/${name}")
      list(APPEND third_party "${real}")
    endif()
  endforeach()
  file(RPATH_SET FILE "${prefix}/${file}" NEW_RPATH "${bundle_rpath}")
endforeach()
