# What pip builds. The program has a build of its own, because its toolchain may not exist yet.
cmake_minimum_required(VERSION 3.22)
project(kernfuzz_wheel LANGUAGES NONE)

set(FLAVOUR "" CACHE STRING "manylinux for the wheel of ci/wheel; empty for this machine only")
add_custom_target(native ALL USES_TERMINAL VERBATIM
  COMMAND bash ${PROJECT_SOURCE_DIR}/stage.sh ${PROJECT_BINARY_DIR}/native ${FLAVOUR})
install(DIRECTORY ${PROJECT_BINARY_DIR}/native/ DESTINATION kernfuzz/_native USE_SOURCE_PERMISSIONS)
