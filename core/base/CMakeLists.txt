kernfuzz_sources(sources *.cpp)
kernfuzz_library(base ${sources} USES ${KERNFUZZ_FMT} nlohmann_json::nlohmann_json)
