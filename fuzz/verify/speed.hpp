// The speed of a kernel before and after a patch. docs/verify.md gives the method.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "fuzz/campaign/target.hpp"

namespace kernfuzz {

/// Where a kernel and its data lie in memory moves its time by about this much.
inline constexpr double kLeastMeasurable = 0.02;
/// The fewest that give an interval.
inline constexpr int kLeastRounds = 12;

struct Workload {
  std::string name;  ///< "128x4096 fp32, forward"
  Case c;
};

/// An interval for the median of some numbers, and that median.
struct Estimate {
  double median = 1;
  double low = 1;
  double high = 1;
};

/// Of the time after over the time before.
struct Timing : Estimate {
  std::string name;
  double before_seconds = 0;  ///< Medians of one call.
  double after_seconds = 0;
  int rounds = 0;

  bool measurable() const {
    return low > 1 + kLeastMeasurable || high < 1 / (1 + kLeastMeasurable);
  }
};

/// Of one emulated call on each side. It is no measure of speed.
struct WorkCounts {
  std::string name;
  EmulatedWork before;
  EmulatedWork after;
};

struct SpeedReport {
  std::vector<Timing> timings;
  std::vector<WorkCounts> counts;
  Names left_out;                                    ///< What was not timed, and why.
  std::vector<std::pair<Case, Failure>> lost_calls;  ///< Crashes and hangs of the patched kernel.
};

/// Whether this build has Google Benchmark.
bool can_measure_speed();

/// With 99% confidence, whatever the distribution. It takes at least `kLeastRounds` numbers.
Estimate estimate_median(std::vector<double> numbers);

/// A round is one call of each kernel. A slow kernel gets fewer than `rounds`.
SpeedReport compare_speed(const Target& before, const Target& after,
                          std::span<const Workload> workloads, int rounds, Seconds timeout,
                          const std::function<bool()>& stop);

/// In place of `compare_speed`, for two emulated kernels.
SpeedReport compare_work(const Target& before, const Target& after,
                         std::span<const Workload> workloads, Seconds timeout,
                         const std::function<bool()>& stop);

}  // namespace kernfuzz
