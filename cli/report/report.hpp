// The result of `fuzz` or `replay`, and its JSON. See document.hpp for the other formats.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/json_reader.hpp"
#include "fuzz/campaign/outcome.hpp"
#include "fuzz/campaign/tally.hpp"

namespace kernfuzz {

struct Report {
  std::vector<TargetReport> targets;
  double seconds = 0;
  std::optional<uint64_t> seed;  ///< Absent for a replay.
  bool interrupted = false;
  std::string error;  ///< Why the run could not go on, if it could not.

  /// Worst first, and known ones last.
  std::vector<std::pair<const Target*, const Finding*>> findings() const;
  int64_t total(int64_t Tally::* count) const;
  int64_t cases() const;
};

/// `outcome` has what is known apart from the report, such as absent targets.
Outcome outcome_of(const Report& report, Outcome outcome = {});

/// Without an outcome.
std::string report_json(const Report& report);

// The parts that other reports share.

/// Adds the keys of the outcome to a JSON report.
std::string with_outcome(const std::string& json, const Outcome& outcome);
Json finding_json(const Target& target, const Finding& finding);
Json target_json(const TargetReport& report);
/// Indented, and ended with a newline.
std::string json_file_text(const Json& json);

}  // namespace kernfuzz
