#include "core/runner/memory_watch.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "core/base/error.hpp"

namespace kernfuzz {
namespace {

constexpr const char* kLimitVariable = "KERNFUZZ_MEMORY_MB";
constexpr int64_t kUsualLimitMb = 4096;
constexpr std::chrono::milliseconds kBetweenLooks{50};

int64_t pages_to_mb(int64_t pages) { return pages * sysconf(_SC_PAGESIZE) >> 20; }

int64_t memory_limit_mb() {
  const char* text = std::getenv(kLimitVariable);
  if (text == nullptr || *text == '\0')
    return std::min(kUsualLimitMb, pages_to_mb(sysconf(_SC_PHYS_PAGES)) / 2);
  int64_t limit = 0;
  const char* end = text + std::strlen(text);
  if (std::from_chars(text, end, limit).ptr != end || limit < 1)
    reject(kLimitVariable, "\"{}\" is not a whole number of MiB", text);
  return limit;
}

// Libraries and the arena are shared, and are not the target's doing.
int64_t private_mb(pid_t pid) {
  int64_t size = 0;
  int64_t resident = 0;
  int64_t shared = 0;
  std::ifstream(fmt::format("/proc/{}/statm", pid)) >> size >> resident >> shared;
  return pages_to_mb(resident - shared);
}

}  // namespace

std::vector<pid_t> family_of(pid_t pid) {
  std::vector<pid_t> family{pid};
  for (size_t i = 0; i < family.size(); ++i) {
    std::ifstream children(fmt::format("/proc/{0}/task/{0}/children", family[i]));
    for (pid_t child = 0; children >> child;) family.push_back(child);
  }
  return family;
}

MemoryWatch::MemoryWatch() : limit_mb_(memory_limit_mb()) {}

void MemoryWatch::watch(pid_t pid) {
  pid_ = pid;
  looked_at_ = std::chrono::steady_clock::now();
  std::ofstream(fmt::format("/proc/{}/oom_score_adj", pid)) << 1000;
}

// The greatest and not the sum, since a fork counts its parent's pages again.
std::optional<int64_t> MemoryWatch::look() {
  const auto now = std::chrono::steady_clock::now();
  if (now - looked_at_ < kBetweenLooks) return std::nullopt;
  looked_at_ = now;
  int64_t greatest = 0;
  for (const pid_t pid : family_of(pid_)) greatest = std::max(greatest, private_mb(pid));
  return greatest;
}

void MemoryWatch::enforce() {
  if (const std::optional<int64_t> used = look()) {
    latest_mb_ = *used;
    killed_ = killed_ || *used - settled_mb_.value_or(0) > limit_mb_;
  }
  if (killed_) kill(-pid_, SIGKILL);
}

std::optional<std::string> MemoryWatch::ending() const {
  if (!killed_) return std::nullopt;
  return fmt::format("took over {} MiB of memory, and was stopped ({} sets that limit)", limit_mb_,
                     kLimitVariable);
}

bool MemoryWatch::has_leaked() {
  // The first call is where a framework sets itself up.
  if (!settled_mb_) looked_at_ = {};
  // A leak can be as fast as the machine hands out pages, so a call that was seen to be large is
  // followed by a look however soon it ends.
  if (settled_mb_ && latest_mb_ - *settled_mb_ > limit_mb_ / 8) looked_at_ = {};
  latest_mb_ = look().value_or(latest_mb_);
  if (!settled_mb_) settled_mb_ = latest_mb_;
  return latest_mb_ - *settled_mb_ > limit_mb_ / 8;
}

}  // namespace kernfuzz
