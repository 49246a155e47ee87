// What the commands share.
#include "cli/commands/commands.hpp"

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <limits>
#include <random>

namespace kernfuzz {
namespace {

std::atomic<Clock::rep> interrupt_ticks = 0;
static_assert(decltype(interrupt_ticks)::is_always_lock_free);

void on_interrupt(int signal) {
  const Clock::rep now = Clock::now().time_since_epoch().count();
  Clock::rep first = 0;
  // `timeout` and shells send one interrupt twice: to the process, and to its group.
  if (interrupt_ticks.compare_exchange_strong(first, now) ||
      Clock::duration(now - first) < std::chrono::milliseconds(250)) {
    return;
  }
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

void on_early_interrupt(int /*signal*/) {
  constexpr std::string_view kMessage = "kernfuzz: interrupted before any case was run\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kExitCouldNotTest);
}

}  // namespace

void exit_on_interrupts() {
  for (const int signal : {SIGINT, SIGTERM})
    static_cast<void>(std::signal(signal, on_early_interrupt));
}

void catch_interrupts() {
  for (const int signal : {SIGINT, SIGTERM}) static_cast<void>(std::signal(signal, on_interrupt));
}

std::optional<Clock::time_point> interrupted_at() {
  const Clock::rep ticks = interrupt_ticks;
  return ticks == 0 ? std::nullopt : std::optional(Clock::time_point(Clock::duration(ticks)));
}

void add_timeout_option(Command& command, Seconds& timeout) {
  timeout = Seconds(10);
  command.duration("--timeout", "A call that takes longer is a hang (default: 10s)",
                   [&timeout](Seconds given) { timeout = given; });
}

void add_verbose_option(Command& command, bool& verbose) {
  command.flag("--verbose", "Also print the evidence for each finding", verbose);
}

void add_seed_option(Command& command, uint64_t& seed) {
  seed = std::random_device()();
  command.count("--seed", 0, std::numeric_limits<uint64_t>::max(),
                "With --cases, repeats a run exactly (default: a fresh one)",
                [&seed](uint64_t given) { seed = given; });
}

void add_jobs_option(Command& command, int& jobs) {
  constexpr int kMaxDefaultJobs = 8;  // each has a worker, which may hold a whole framework
  cpu_set_t cores;
  jobs = sched_getaffinity(0, sizeof cores, &cores) == 0
             ? std::min(CPU_COUNT(&cores), kMaxDefaultJobs)
             : 1;
  command.count("--jobs", 1, 1024, "Cases at a time (default: one per core, up to 8)",
                [&jobs](uint64_t given) { jobs = static_cast<int>(given); });
}

}  // namespace kernfuzz
