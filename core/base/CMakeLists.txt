kernfuzz_sources(sources *.cpp)
kernfuzz_library(base ${sources} USES fmt::fmt nlohmann_json::nlohmann_json)
