#include "core/runner/leftovers.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <charconv>
#include <filesystem>

namespace kernfuzz {
namespace {

constexpr const char* kSharedMemoryFolder = "/dev/shm";
constexpr std::string_view kOpenMpPrefix = "__KMP_REGISTERED_LIB_";

}  // namespace

void remove_leftovers(pid_t pid) {
  unlink(fmt::format("{}/{}{}_{}", kSharedMemoryFolder, kOpenMpPrefix, pid, getuid()).c_str());
}

void remove_leftovers_of_group(pid_t group) {
  std::error_code error;
  for (std::filesystem::directory_iterator file(kSharedMemoryFolder, error), end;
       !error && file != end; file.increment(error)) {
    const std::string name = file->path().filename();
    if (!name.starts_with(kOpenMpPrefix)) continue;
    pid_t pid = 0;
    std::from_chars(name.data() + kOpenMpPrefix.size(), name.data() + name.size(), pid);
    if (pid > 0 && getpgid(pid) == group) remove_leftovers(pid);
  }
}

}  // namespace kernfuzz
