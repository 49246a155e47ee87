// For a target that is a shared library.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

// An exported test has its own definitions of these.
extern const char* const kLibrary;

// == shared_library
void* load_library() {
  const char* other = getenv("KERNFUZZ_LIBRARY");
  const std::filesystem::path own = std::filesystem::path(__FILE__).parent_path() / kLibrary;
  return dlopen(std::filesystem::absolute(other ? other : own).c_str(), RTLD_NOW);
}
