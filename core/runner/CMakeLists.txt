kernfuzz_sources(sources *.cpp)
kernfuzz_library(runner ${sources} USES kernfuzz_cases Threads::Threads)
# What builds users' targets, if they name nothing else. A published wheel knows no such path.
set(compiler ${CMAKE_CXX_COMPILER})
if(KERNFUZZ_MANYLINUX)
  set(compiler c++)
endif()
target_compile_definitions(kernfuzz_runner PRIVATE KERNFUZZ_COMPILER="${compiler}")
