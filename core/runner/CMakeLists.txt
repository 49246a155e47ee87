kernfuzz_sources(sources *.cpp)
kernfuzz_library(runner ${sources} USES kernfuzz_cases Threads::Threads)
target_compile_definitions(kernfuzz_runner PRIVATE KERNFUZZ_COMPILER="${CMAKE_CXX_COMPILER}")
