// Keeps a worker that leaks or eats memory from taking the machine, and the run, down with it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kernfuzz {

/// A process and those that it has started, at any depth.
std::vector<pid_t> family_of(pid_t pid);

/// It looks at most every 50 ms, so its functions may be called for each case.
class MemoryWatch {
 public:
  /// Throws InputError if KERNFUZZ_MEMORY_MB is not a number.
  MemoryWatch();

  /// `pid` leads a process group. Should the machine run out of memory, it is the first to go.
  void watch(pid_t pid);
  /// During a call: kills the group if it has grown by more than the limit.
  void enforce();
  /// If `enforce` did that: how the process ended, to follow "its process".
  std::optional<std::string> ending() const;
  /// After a call: whether it has kept so much since its first that a new one should take over.
  bool has_leaked();

 private:
  std::optional<int64_t> look();

  int64_t limit_mb_;
  pid_t pid_ = -1;
  std::optional<int64_t> settled_mb_;  ///< After its first call.
  int64_t latest_mb_ = 0;
  std::chrono::steady_clock::time_point looked_at_;
  bool killed_ = false;
};

}  // namespace kernfuzz
