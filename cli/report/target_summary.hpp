// What a report says of one target's run, in any format.
#pragma once

#include <span>

#include "fuzz/campaign/tally.hpp"

namespace kernfuzz {

struct TargetSummary {
  std::string label;
  std::string counts;  ///< "my.norm: 1 finding; 200 judged (3 failed), 0 refused, ..."
  Names row;           ///< The same, under `kTargetColumns`.
  Names notes;         ///< Frequent refusals, lines that never ran, and so on.
};

inline constexpr std::array kTargetColumns{
    "target", "new",     "known",           "judged",
    "failed", "refused", "ill-conditioned", "elements unjudged"};

TargetSummary summary_of(const TargetReport& report);

/// "3 findings (2 known)"
std::string findings_phrase(std::span<const TargetReport> reports);
/// "refused 12: REASON", for the most frequent reasons.
Names refusal_lines(const Tally& tally, size_t most);
/// " on the GPU (NVIDIA H100, sm_90)"; empty for a target that knows only the CPU.
std::string device_phrase(const Target& target);
/// For an emulated target: "2 kernels emulated; on the host: cublasSgemm".
std::string what_ran_where(const Target& target);
/// "12.5%". It rounds to 0% or 100% only if it is so.
std::string percent_text(int64_t part, int64_t whole);

}  // namespace kernfuzz
