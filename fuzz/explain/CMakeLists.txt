kernfuzz_sources(sources *.cpp)
kernfuzz_library(explain ${sources} USES kernfuzz_properties)
