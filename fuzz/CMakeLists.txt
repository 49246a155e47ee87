kernfuzz_sources(sources *.cpp)
kernfuzz_library(fuzz ${sources} USES kernfuzz_explain kernfuzz_properties kernfuzz_runner)
