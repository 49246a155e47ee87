# Each folder with an op.cpp defines `std::vector<Op> FOLDER_ops()`. Nothing else lists the ops.
file(GLOB records RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */op.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR})
list(TRANSFORM records REPLACE "/op.cpp" "" OUTPUT_VARIABLE families)
list(TRANSFORM families REPLACE ".+" "std::vector<Op> \\0_ops()" OUTPUT_VARIABLE declarations)
list(JOIN declarations ";\n" declarations)
list(TRANSFORM families APPEND "_ops()" OUTPUT_VARIABLE calls)
list(JOIN calls ", " calls)
configure_file(all_ops.cpp.in all_ops.cpp @ONLY)

kernfuzz_library(ops ${CMAKE_CURRENT_BINARY_DIR}/all_ops.cpp USES kernfuzz_explain)
set_target_properties(kernfuzz_ops PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(folder shared ${families})
  kernfuzz_sources(sources ${folder}/*.cpp)
  target_sources(kernfuzz_ops PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
endforeach()

# This is the one call from a lower layer, and only the linker follows it.
target_link_libraries(kernfuzz_case_reader INTERFACE kernfuzz_ops)
