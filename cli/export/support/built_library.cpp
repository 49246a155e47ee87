// For a target that is built from source.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>

// An exported test has its own definitions of these.
extern const char* const kBuild;

// == built_library
void* load_library() {
  if (const char* other = getenv("KERNFUZZ_LIBRARY"))
    return dlopen(std::filesystem::absolute(other).c_str(), RTLD_NOW);
  std::string folder = testing::TempDir() + "kernel-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot create " + folder);
  setenv("HERE", std::filesystem::absolute(__FILE__).parent_path().c_str(), 1);
  setenv("OUT", folder.c_str(), 1);
  const bool built = std::system(kBuild) == 0;  // NOLINT(bugprone-command-processor)
  void* library = built ? dlopen((folder + "/kernel.so").c_str(), RTLD_NOW) : nullptr;
  std::filesystem::remove_all(folder);
  if (!built) throw std::runtime_error("the kernel did not build");
  return library;
}
