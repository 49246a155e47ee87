kernfuzz_sources(sources *.cpp)
kernfuzz_library(cases ${sources} USES fmt::fmt nlohmann_json::nlohmann_json)
