kernfuzz_sources(sources *.cpp)
kernfuzz_library(cases ${sources} USES kernfuzz_base)
