#include "core/runner/compile_cache.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <cstring>

#include "core/runner/compile.hpp"
#include "core/runner/worker.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days kKeptUnused{7};

Path work_root() {
  Path root = cache_root() / "work";
  std::error_code error;
  fs::create_directories(root, error);
  remove_unused(root);  // what killed runs have left
  return root;
}

}  // namespace

Path cache_root() {
  if (const std::string own = variable("KERNFUZZ_CACHE"); !own.empty()) return fs::absolute(own);
  const std::string base = variable("XDG_CACHE_HOME");
  const std::string home = variable("HOME");
  if (base.empty() && home.empty())
    throw TargetError("set HOME or KERNFUZZ_CACHE, so that there is somewhere to build");
  return (base.empty() ? Path(home) / ".cache" : Path(base)) / "kernfuzz";
}

WorkFolder::WorkFolder() : WorkFolder(work_root()) {}

WorkFolder::WorkFolder(const Path& parent) {
  std::string name = parent / "kernfuzz-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw TargetError(
        fmt::format("cannot create a folder in {}: {}", parent.string(), std::strerror(errno)));
  }
  path_ = name;
}

WorkFolder::~WorkFolder() {
  std::error_code error;
  fs::remove_all(path_, error);
}

void mark_used(const Path& entry) {
  std::error_code error;
  fs::last_write_time(entry, fs::file_time_type::clock::now(), error);
}

void remove_unused(const Path& folder) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const auto used = entry.last_write_time(error);
    if (!error && fs::file_time_type::clock::now() - used > kKeptUnused)
      fs::remove_all(entry, error);
  }
}

}  // namespace kernfuzz
