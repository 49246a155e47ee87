#include "core/runner/call_clock.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/runner/memory_watch.hpp"

namespace kernfuzz {
namespace {

// Most calls are over before the first tick, and so cost no look at /proc.
constexpr std::chrono::milliseconds kFirstInterval{20};
constexpr std::chrono::milliseconds kInterval{100};
constexpr double kLongestExtension = 5;  // in time-outs
// CPU time is counted in steps of 10 ms, so even on an idle machine a little is missed.
constexpr double kEnoughOfTheTimeout = 0.8;

struct Activity {
  bool wants_to_run = false;
  Seconds cpu{0};
};

/// The fields of a `stat` file from the state on; see proc_pid_stat(5).
std::istringstream stat_fields(const std::filesystem::path& folder) {
  std::string line;
  std::getline(std::ifstream(folder / "stat"), line);
  return std::istringstream(line.substr(line.rfind(')') + 1));
}

/// Fields 14 to 17: user and system time, its own and that of the children it has waited for.
Seconds cpu_time(const std::filesystem::path& process) {
  std::istringstream fields = stat_fields(process);
  std::string skipped;
  for (int field = 3; field < 14; ++field) fields >> skipped;
  int64_t total = 0;
  for (int64_t field = 14, ticks = 0; field <= 17 && fields >> ticks; ++field) total += ticks;
  return Seconds(static_cast<double>(total) / static_cast<double>(sysconf(_SC_CLK_TCK)));
}

Activity activity_of(pid_t worker) {
  constexpr std::string_view kRunnableStoppedOrPaging = "RTtD";
  Activity activity;
  for (const pid_t pid : family_of(worker)) {
    const std::filesystem::path process = fmt::format("/proc/{}", pid);
    activity.cpu += cpu_time(process);
    std::error_code gone;
    for (std::filesystem::directory_iterator thread(process / "task", gone), end;
         !gone && thread != end && !activity.wants_to_run; thread.increment(gone)) {
      char state = 'X';
      stat_fields(thread->path()) >> state;
      activity.wants_to_run = kRunnableStoppedOrPaging.find(state) != std::string_view::npos;
    }
  }
  return activity;
}

}  // namespace

CallClock::CallClock(pid_t worker, Seconds timeout)
    : worker_(worker),
      timeout_(timeout > Seconds(0) ? std::max<Seconds>(timeout, kInterval) : timeout) {}

std::chrono::milliseconds CallClock::interval() const { return cpu_ ? kInterval : kFirstInterval; }

// A thread that wants to run has had only the CPU time that it got. That one measure covers a full
// run queue, a cgroup's quota, time stolen from a VM, and SIGSTOP.
void CallClock::tick() {
  const Clock::time_point now = Clock::now();
  const Seconds passed = now - ticked_;
  if (passed < interval()) return;
  const Seconds longest = interval() + kInterval;
  const Activity activity = activity_of(worker_);
  const Seconds computed =
      std::clamp(activity.cpu - cpu_.value_or(activity.cpu), Seconds(0), passed);
  // If the harness overslept, the whole machine may have stood still.
  own_ += passed > longest || (cpu_ && activity.wants_to_run) ? computed : passed;
  waited_ += std::min(passed, longest);
  cpu_ = activity.cpu;
  ticked_ = now;
  stalled_ = stalled_ || (now - started_ >= timeout_ && !has_had_its_time());
}

bool CallClock::has_had_its_time() const { return own_ >= kEnoughOfTheTimeout * timeout_; }

bool CallClock::has_expired() const {
  return waited_ >= (has_had_its_time() ? 1 : kLongestExtension) * timeout_;
}

}  // namespace kernfuzz
