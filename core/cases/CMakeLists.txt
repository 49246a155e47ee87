kernfuzz_sources(sources *.cpp)
list(REMOVE_ITEM sources read_case.cpp)
kernfuzz_library(cases ${sources} USES kernfuzz_base)
# The reader looks ops up by name. It is a library of its own, so that a worker links no op.
kernfuzz_library(case_reader read_case.cpp USES kernfuzz_cases)
