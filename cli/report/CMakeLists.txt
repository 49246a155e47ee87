kernfuzz_sources(sources *.cpp)
kernfuzz_library(report ${sources} USES kernfuzz_cli kernfuzz_minimize kernfuzz_verify)
