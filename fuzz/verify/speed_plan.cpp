#include "fuzz/verify/speed_plan.hpp"

#include <algorithm>

#include "fuzz/verify/workloads.hpp"

namespace kernfuzz {
namespace {

/// Empty if the two can be timed, or their emulated work counted.
std::string why_untimed(const Target& before, const Target& after) {
  if (before.emulated() != after.emulated()) return "only one of the two is emulated";
  return before.emulated() || can_measure_speed() ? "" : "this build found no Google Benchmark";
}

}  // namespace

std::vector<Workload> workloads_for(const Target& before, const Target& after,
                                    const Names& shapes) {
  if (!why_untimed(before, after).empty()) return {};
  if (shapes.empty()) return usual_workloads(before.domain, after.domain);
  std::vector<Workload> all;
  for (const std::string& shape : shapes)
    std::ranges::move(given_workloads(before.domain, after.domain, shape), std::back_inserter(all));
  return all;
}

SpeedReport speed_of(const Target& before, const Target& after, std::span<const Workload> workloads,
                     int rounds, Seconds timeout, const std::function<bool()>& stop) {
  if (const std::string why = why_untimed(before, after); !why.empty()) return {.left_out = {why}};
  if (workloads.empty())
    return {.left_out = {"no usual shape suits both kernels; give one with --shape"}};
  if (!before.emulated()) return compare_speed(before, after, workloads, rounds, timeout, stop);
  SpeedReport report = compare_work(before, after, workloads, timeout, stop);
  report.left_out.emplace_back("emulation says nothing of speed; that takes a GPU");
  return report;
}

}  // namespace kernfuzz
