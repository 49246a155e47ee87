// What `fuzz` and `replay` print and write.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fuzz/tally.hpp"

namespace kernfuzz {

struct Report {
  std::vector<TargetReport> targets;
  double seconds = 0;
  std::optional<uint64_t> seed;  ///< Absent for a replay.
  bool interrupted = false;

  /// Worst first.
  std::vector<std::pair<const Target*, const Finding*>> findings() const;
  int64_t total(int64_t Tally::* count) const;
};

/// Each finding, then a line for each target, then the totals.
std::string report_text(const Report& report);
std::string report_json(const Report& report);

}  // namespace kernfuzz
