// What `verify` learns about a patch.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fuzz/campaign/outcome.hpp"
#include "fuzz/campaign/tally.hpp"
#include "fuzz/verify/accuracy.hpp"
#include "fuzz/verify/speed.hpp"

namespace kernfuzz {

/// What a patch did to one case.
enum class CaseChange : uint8_t {
  still_passing,
  fixed,
  still_failing,  ///< Or failing by a fault that the old kernel has too.
  newly_failing,
  newly_refused,
  newly_taken,
  not_judged,  ///< Both refuse it, or it was generated and turned out extreme.
};
inline constexpr std::array<std::string_view, 7> kCaseChangeNames{
    "still_passing", "fixed",       "still_failing", "newly_failing",
    "newly_refused", "newly_taken", "not_judged"};

inline std::string_view name_of(CaseChange change) {
  return kCaseChangeNames[static_cast<size_t>(change)];
}

struct ReplayedCase {
  Path path;
  CaseChange change;
  bool claimed;  ///< The patch was said to fix it.
};

struct Comparison {
  std::string before_name;  ///< A target's label, with its revision or interpreter.
  std::string after_name;
  uint64_t seed = 0;
  double seconds = 0;
  bool interrupted = false;
  bool out_of_time = false;  ///< The time ended it, and not the number of cases.
  Names untested;            ///< Each is a whole sentence, and makes the comparison incomplete.
  Names notes;               ///< Likewise, but with no effect on the verdict.

  /// Findings that the patch brought, and the tally of the patched kernel.
  TargetReport regressed;
  TargetReport refused;
  TargetReport surviving;  ///< Of faults that the patch was said to fix.
  TargetReport shared;
  TargetReport fixed;  ///< Of the old kernel.

  std::vector<ReplayedCase> saved;
  /// Why a case that was said to be fixed shows nothing: the old kernel does not fail it.
  std::map<Path, std::string> unfounded_fixes;
  int64_t generated = 0;
  int64_t probes = 0;
  int64_t timed = 0;   ///< Cases that are timed too.
  int64_t guided = 0;  ///< Cases that coverage led to.
  std::array<int64_t, kCaseChangeNames.size()> changes{};
  int64_t unrepeated = 0;  ///< Failures of the patched kernel alone that did not come again.
  int64_t unexamined = 0;  ///< Failures that were not shrunk, being like a finding.

  Names loosened;  ///< What the patched kernel's declaration promises less of.
  Accuracy accuracy;
  SpeedReport speed;
  std::optional<double> max_slowdown;  ///< 0.05 allows 5% more time.

  int64_t cases() const { return std::ssize(saved) + generated + probes + guided + timed; }
  int64_t count(CaseChange change) const { return changes[static_cast<size_t>(change)]; }
  /// Whether even the near end of the interval is past the limit.
  bool too_slow(const Timing& timing) const {
    return max_slowdown && timing.measurable() && timing.low > 1 + *max_slowdown;
  }
};

/// `outcome` has what is known apart from the comparison, such as absent targets.
Outcome outcome_of(const Comparison& comparison, Outcome outcome = {});
/// "accept", "reject" or "incomplete".
std::string_view verdict_of(const Outcome& outcome);

/// The ways in which a kernel of `after` is held to less, which can turn a failure into a pass.
Names loosened_between(const Declaration& before, const Declaration& after);

}  // namespace kernfuzz
