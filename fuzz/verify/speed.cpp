#include "fuzz/verify/speed.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/cases/fill.hpp"

#ifdef KERNFUZZ_HAVE_BENCHMARK
#include <benchmark/benchmark.h>
#endif

namespace kernfuzz {
namespace {

// One process can be slower than its twin for as long as it lives, so a change counts only if it
// shows again in new ones.
constexpr int kSessions = 3;
constexpr int kWarmUpCalls = 2;
constexpr Seconds kSessionTimeForAWorkload{3};

/// One call of a kernel. It gives the kernel's own time, or throws Untimed.
using TimedCall = std::function<double()>;

struct Untimed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A call crashed or hung.
struct Lost : Untimed {
  Lost(const Target& own, const CallFault& how)
      : Untimed(fmt::format("{}: {}", own.label, how.detail)),
        target(&own),
        fatal(std::make_shared<CallFault>(how)) {}

  const Target* target;
  std::shared_ptr<CallFault> fatal;  ///< An exception must be copied without throwing.
};

void leave_out(const Workload& workload, const Untimed& error, const Target& after,
               SpeedReport& report) {
  report.left_out.push_back(fmt::format("{}: {}", workload.name, error.what()));
  const auto* lost = dynamic_cast<const Lost*>(&error);
  if (lost != nullptr && lost->target == &after)
    report.lost_calls.emplace_back(workload.c, failure_of(*lost->fatal));
}

#ifdef KERNFUZZ_HAVE_BENCHMARK

/// Keeps each run's time, by the benchmark's number.
struct TimeCollector : benchmark::BenchmarkReporter {
  std::array<std::vector<double>, 2> seconds;

  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      seconds.at(std::stoul(run.run_name.function_name))
          .push_back(run.real_accumulated_time / static_cast<double>(run.iterations));
    }
  }
};

/// Rounds in which each call comes first as often as second, in no pattern.
std::array<std::vector<double>, 2> run_interleaved(const std::array<TimedCall, 2>& calls,
                                                   int rounds) {
  std::exception_ptr failure;
  for (int i = 0; i < 2 * rounds; ++i) {
    const size_t side = (split_mix(0, i / 4) + i / 2 + i) % 2;
    const auto measure = [&, side](benchmark::State& state) {
      while (state.KeepRunning()) {
        try {
          state.SetIterationTime(failure ? 1 : calls[side]());
        } catch (...) {
          failure = std::current_exception();  // the library is not safe to unwind through
        }
      }
    };
    benchmark::RegisterBenchmark(side == 0 ? "0" : "1", measure)
        ->UseManualTime()
        ->Iterations(1)
        ->Repetitions(1);
  }
  TimeCollector collector;
  benchmark::RunSpecifiedBenchmarks(&collector, ".");
  benchmark::ClearRegisteredBenchmarks();
  if (failure) std::rethrow_exception(failure);
  if (std::ssize(collector.seconds[0]) != rounds || std::ssize(collector.seconds[1]) != rounds)
    throw Untimed("Google Benchmark did not run it; is a BENCHMARK_ variable set?");
  return collector.seconds;
}

#else

std::array<std::vector<double>, 2> run_interleaved(const std::array<TimedCall, 2>& /*calls*/,
                                                   int /*rounds*/) {
  throw Untimed("this build found no Google Benchmark");
}

#endif

/// Each call of it gives a reply with results, or throws Untimed.
std::function<Reply()> sound_call(Job& job, const Target& target, const Case& c, Seconds timeout,
                                  const std::function<bool()>& stop) {
  if (const std::string objection = target.domain.objection(c); !objection.empty())
    throw Untimed(fmt::format("{}: {}", target.label, objection));
  return [&, subject = job.subject(target, timeout), called = target.domain.as_called(c)] {
    if (stop()) throw Untimed("interrupted");
    Reply reply = subject.call(called, {});
    if (reply.has_results()) return reply;
    if (reply.fatal) throw Lost(target, *reply.fatal);
    throw Untimed(fmt::format("{}: {}", target.label, reply.refusal));
  };
}

TimedCall timed_call(Job& job, const Target& target, const Case& c, Seconds timeout,
                     const std::function<bool()>& stop) {
  return [&target, call = sound_call(job, target, c, timeout, stop)] {
    if (const std::optional<double> seconds = call().seconds) return std::max(*seconds, 1e-9);
    throw Untimed(target.label + ": it gave no time");
  };
}

/// The rounds of one workload, in all sessions.
struct Samples {
  std::array<std::vector<double>, 2> seconds;
  std::vector<double> ratios;
  Timing timing;
  bool dropped = false;

  void add_session(const std::array<TimedCall, 2>& calls, int most_rounds) {
    Seconds round_time{};
    for (int i = 0; i < kWarmUpCalls; ++i) {
      const auto start = Clock::now();
      for (const TimedCall& call : calls) call();
      round_time = Clock::now() - start;
    }
    const auto rounds = static_cast<int>(
        std::clamp<double>(kSessionTimeForAWorkload / round_time, kLeastRounds, most_rounds));
    const std::array<std::vector<double>, 2> session = run_interleaved(calls, rounds);
    std::vector<double> own(rounds);
    std::ranges::transform(session[1], session[0], own.begin(), std::divides<>());
    const Estimate estimate = estimate_median(own);
    timing.low = ratios.empty() ? estimate.low : std::min(timing.low, estimate.low);
    timing.high = ratios.empty() ? estimate.high : std::max(timing.high, estimate.high);
    std::ranges::copy(own, std::back_inserter(ratios));
    for (const size_t side : {0, 1})
      std::ranges::copy(session[side], std::back_inserter(seconds[side]));
    timing.median = estimate_median(ratios).median;
    timing.before_seconds = estimate_median(seconds[0]).median;
    timing.after_seconds = estimate_median(seconds[1]).median;
    timing.rounds = static_cast<int>(ratios.size());
  }
};

}  // namespace

bool can_measure_speed() {
#ifdef KERNFUZZ_HAVE_BENCHMARK
  return true;
#else
  return false;
#endif
}

// The median lies below the k-th least of n numbers as often as n coins show fewer than k heads.
Estimate estimate_median(std::vector<double> numbers) {
  std::ranges::sort(numbers);
  const size_t n = numbers.size();
  size_t outside = 0;
  double log_term = -static_cast<double>(n) * std::log(2.0);
  for (double tail = std::exp(log_term);; ++outside) {
    log_term += std::log(static_cast<double>(n - outside) / static_cast<double>(outside + 1));
    tail += std::exp(log_term);
    if (tail > 0.005) break;
  }
  return {(numbers[(n - 1) / 2] + numbers[n / 2]) / 2, numbers[outside], numbers[n - 1 - outside]};
}

SpeedReport compare_speed(const Target& before, const Target& after,
                          std::span<const Workload> workloads, int rounds, Seconds timeout,
                          const std::function<bool()>& stop) {
  SpeedReport report;
  std::vector<Samples> samples(workloads.size());
  for (int session = 0; session < kSessions; ++session) {
    std::array<Job, 2> jobs;
    for (size_t i = 0; i < workloads.size(); ++i) {
      if (samples[i].dropped || (session > 0 && !samples[i].timing.measurable())) continue;
      try {
        samples[i].add_session({timed_call(jobs[0], before, workloads[i].c, timeout, stop),
                                timed_call(jobs[1], after, workloads[i].c, timeout, stop)},
                               rounds);
      } catch (const Untimed& error) {
        samples[i].dropped = true;
        leave_out(workloads[i], error, after, report);
      }
    }
  }
  for (size_t i = 0; i < workloads.size(); ++i) {
    samples[i].timing.name = workloads[i].name;
    if (!samples[i].dropped) report.timings.push_back(samples[i].timing);
  }
  return report;
}

SpeedReport compare_work(const Target& before, const Target& after,
                         std::span<const Workload> workloads, Seconds timeout,
                         const std::function<bool()>& stop) {
  SpeedReport report;
  Job job;
  for (const Workload& workload : workloads) {
    const auto work_of = [&](const Target& target) {
      return sound_call(job, target, workload.c, timeout, stop)().work.value_or(EmulatedWork{});
    };
    try {
      report.counts.push_back({workload.name, work_of(before), work_of(after)});
    } catch (const Untimed& error) {
      leave_out(workload, error, after, report);
    }
  }
  return report;
}

}  // namespace kernfuzz
