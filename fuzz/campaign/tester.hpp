#pragma once

#include <functional>

#include "fuzz/campaign/target.hpp"

namespace kernfuzz {

/// What experiments run their cases on: one kernel in one job's worker, or two that are compared.
struct Tester {
  const Domain* domain;
  Seconds timeout;
  std::function<Verdict(const Case&, const Checks&, Seconds timeout)> examine;
  std::function<void()> restart;       ///< Makes the kernel forget its earlier calls.
  const Domain* old_domain = nullptr;  ///< That of the kernel before a patch.

  Verdict run(const Case& c, const Checks& properties) const {
    return examine(c, properties, timeout);
  }
  /// With the property that the symptom needs, and with little patience if that is a hang.
  Verdict look_for(const Symptom& symptom, const Case& c) const;
  /// Where cases with this symptom lie.
  const Domain& domain_of(const Symptom& symptom) const;
};

/// A suspected hang is given this share of the time-out, since experiments need many of them.
inline constexpr double kHangPatience = 0.03;

/// It refers to the job and the target.
Tester tester_for(Job& job, const Target& target, Seconds timeout);

/// Makes the subject leave the coverage of its first call in `trace`, if the target is
/// instrumented.
void keep_trace(Subject& subject, Job& job, const Target& target, std::optional<Trace>& trace);

/// A rough price of running and judging a case, in units of some 30 ns. Budgets count this and not
/// time, so that a seed gives the same findings on any machine.
int64_t cost_of(const Case& c, const Verdict& verdict);
/// The part of that for a call that costs its worker.
inline constexpr int64_t kRestartCost = 1'500'000;

/// The emulator outlives the faults that it places, but an endless loop costs as much as a restart.
bool costs_a_restart(const Symptom& symptom);

}  // namespace kernfuzz
