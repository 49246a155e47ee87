kernfuzz_sources(sources declare/*.cpp generate/*.cpp check/*.cpp shrink/*.cpp *.cpp)
kernfuzz_library(properties ${sources} USES kernfuzz_case_reader kernfuzz_oracles rapidcheck)
