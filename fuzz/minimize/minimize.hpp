// Finds a failure among attempts, and shrinks it as far as it goes.
#pragma once

#include "core/cases/case_file.hpp"
#include "fuzz/campaign/tally.hpp"
#include "fuzz/findings/investigate.hpp"
#include "fuzz/minimize/attempts.hpp"

namespace kernfuzz {

struct MinimizeOptions {
  Seconds timeout{10};
  std::optional<FindingRecord> wanted;  ///< The failure to follow, if the case has several.
  bool keep_values = false;             ///< The user's own values may stay, needed or not.
  /// If so, input on which a wrong value would pass is not tested.
  bool seeks_wrong_values = true;
  std::function<bool()> stop = [] { return false; };
  std::function<void(const std::string& stage, const Case&)> on_progress = [](const auto&,
                                                                              const auto&) {};
};

struct Minimized {
  TargetReport report;    ///< With one finding, or none.
  std::string origin;     ///< Of the attempt that failed.
  int64_t untried = 0;    ///< Attempts that there was no time for.
  int64_t unrelated = 0;  ///< Attempts that failed, but would have with no mask too.
  int64_t spread = 0;     ///< A NaN in the input spread, as the target declares that it may.
  /// Made-up attempts that failed, which extreme input may; by the reason that it is extreme.
  std::map<std::string, int64_t> extreme;
  /// Parts of the input itself, and not variants, on which there is no verdict.
  int64_t parts_untested = 0;
  /// The tensors of the finding's case whose values come from the user's, as made-up ones passed.
  Names real_tensors;

  /// If there is no finding: the attempts that the kernel passed.
  int64_t passed() const { return report.tally.judged + report.tally.ill_conditioned; }
};

Minimized minimize(Job& job, const Target& target, const Attempts& attempts,
                   const MinimizeOptions& options);

}  // namespace kernfuzz
