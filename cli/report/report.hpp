// What `fuzz` and `replay` print and write.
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

/// Each finding, then a line for each target, what was left out, and the totals.
std::string report_text(const Report& report, const Outcome& outcome);
/// Without an outcome.
std::string report_json(const Report& report);

// The parts that other reports share.

/// The word for its status, and "(allowed)" after it if so.
std::string status_text(std::string_view word, const Outcome& outcome);
/// A line for each note, and for each thing that was not tested.
std::string left_out_text(const Outcome& outcome);
/// Adds the keys of the outcome to a JSON report.
std::string with_outcome(const std::string& json, const Outcome& outcome);
/// "3 findings (2 known) in 12,000 cases, 4.1 s, seed 7"
std::string totals_line(const Report& report);
/// " on the GPU (NVIDIA H100, sm_90)"; empty for a target that knows only the CPU.
std::string device_phrase(const Target& target);
/// For an emulated target: "2 kernels emulated; on the host: cublasSgemm".
std::string what_ran_where(const Target& target, size_t most_names = 4);
/// For each file with lines that no emulated case reached: "norm.cu: 31, 40-42 (4 of 57 lines)".
Names unreached_lines(const Target& target);
/// The counts of one target, and its most frequent refusals.
std::string target_lines(const TargetReport& report);
/// "mismatch of out in torch.sdpa"
std::string fixed_headline(const Target& target, const FixedFinding& fixed);
/// A few lines on a finding that needs no action.
std::string brief_finding_text(const Target& target, const Finding& finding);
Json finding_json(const Target& target, const Finding& finding);
Json target_json(const TargetReport& report);
/// Indented, and ended with a newline.
std::string json_file_text(const Json& json);

}  // namespace kernfuzz
