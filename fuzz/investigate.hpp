// Turns a failure into a finding: shrinks it, and learns what it needs.
#pragma once

#include <functional>
#include <optional>

#include "fuzz/target.hpp"
#include "fuzz/triage.hpp"

namespace kernfuzz {

/// A rough price of running and judging a case, in units of some 30 ns. Budgets count this and not
/// time, so that a seed gives the same findings on any machine.
int64_t cost_of(const Case& c, const Verdict& verdict);

/// A suspected hang is given this share of the time-out, since experiments need many of them.
inline constexpr double kHangPatience = 0.03;

struct Investigation {
  std::optional<Finding> finding;  ///< Empty if a time-out did not repeat: the machine had stalled.
  int64_t cost = 0;
};

/// For when one failure is all that there is to do: it gets a larger budget and `shrink_further`,
/// and two masks that cause it only together stay two.
struct Thorough {
  std::function<void(const Case&)> on_progress = [](const Case&) {};
};

/// A failure that does not always repeat is run several times in each experiment.
Investigation investigate(Job& job, const Target& target, const Lead& lead, Seconds timeout,
                          const std::function<bool()>& out_of_time,
                          const std::optional<Thorough>& thorough = std::nullopt);

/// The finding that a failing case is as it stands, with `failure` as its main symptom.
Finding describe_failure(const Case& c, const Verdict& verdict, const Failure& failure);

}  // namespace kernfuzz
