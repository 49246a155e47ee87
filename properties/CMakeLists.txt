kernfuzz_sources(sources *.cpp)
kernfuzz_library(properties ${sources} USES kernfuzz_oracles rapidcheck)
