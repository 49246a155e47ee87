kernfuzz_sources(sources *.cpp attention/*.cpp norm/*.cpp)
kernfuzz_library(oracles ${sources} USES kernfuzz_cases)
# Matrix products need FMA for their speed. It moves FP64's last bits, far below any bound.
target_compile_options(kernfuzz_oracles PRIVATE -ffp-contract=fast)
