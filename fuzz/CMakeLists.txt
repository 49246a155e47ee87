add_subdirectory(explain)

kernfuzz_sources(sources campaign/*.cpp findings/*.cpp)
kernfuzz_library(fuzz ${sources} USES kernfuzz_explain kernfuzz_properties kernfuzz_runner)

foreach(folder minimize guided verify)
  add_subdirectory(${folder})
endforeach()
