# The build tree links to the package, so that a change to it needs no build.
file(MAKE_DIRECTORY ${KERNFUZZ_PARTS_DIR}/python)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kernfuzz ${KERNFUZZ_PARTS_DIR}/python/kernfuzz SYMBOLIC)
if(Python3_EXECUTABLE)
  file(CREATE_LINK ${Python3_EXECUTABLE} ${KERNFUZZ_PARTS_DIR}/python/interpreter SYMBOLIC)
endif()

install(DIRECTORY kernfuzz DESTINATION lib/kernfuzz/python COMPONENT python
  PATTERN __pycache__ EXCLUDE)
