# The helpers that exported tests are made from go into the program as text.
foreach(language python cpp)
  set(support ${CMAKE_CURRENT_SOURCE_DIR}/support_${language}.txt)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${support})
  file(READ ${support} text)
  file(CONFIGURE OUTPUT support_${language}.inc CONTENT "R\"support(@text@)support\"\n" @ONLY)
endforeach()

kernfuzz_sources(sources *.cpp)
kernfuzz_library(export ${sources} USES kernfuzz_report)
target_include_directories(kernfuzz_export PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
