kernfuzz_sources(sources *.cpp)
kernfuzz_library(minimize ${sources} USES kernfuzz_fuzz kernfuzz_readers)
