// Tells a call that hangs from one that the machine keeps from running.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>

namespace kernfuzz {

using Seconds = std::chrono::duration<double>;
using Clock = std::chrono::steady_clock;

/// Times one wait for a worker. Time in which the worker computes or chooses to sleep is its own.
/// Time in which it is stopped, or waits for a core or a disk, is not, and the wait is extended to
/// make up for it. So a kernel that spins or sleeps still times out on a busy machine.
class CallClock {
 public:
  CallClock(pid_t worker, Seconds timeout);

  /// How long to wait before the next `tick`.
  std::chrono::milliseconds interval() const;
  void tick();

  bool has_expired() const;
  /// Whether the time-out has passed without the worker having had that time.
  bool has_stalled() const { return stalled_; }
  /// Once it has expired: whether the worker did not get even half its time.
  bool is_starved() const { return own_ < timeout_ / 2; }

 private:
  bool has_had_its_time() const;

  pid_t worker_;
  Seconds timeout_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point ticked_ = started_;
  Seconds waited_{0};  ///< Without the time for which the harness itself was suspended.
  Seconds own_{0};
  std::optional<Seconds> cpu_;  ///< The worker's total, at the last tick.
  bool stalled_ = false;
};

}  // namespace kernfuzz
