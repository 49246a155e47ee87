#include "fuzz/tally.hpp"

#include <algorithm>

namespace kernfuzz {
namespace {

// Reasons often quote sizes, so there may be no end of different ones.
constexpr size_t kMaxReasons = 32;
constexpr size_t kMaxReasonBytes = 200;

}  // namespace

void Tally::add(const Verdict& verdict, const Names& kinds) {
  if (!verdict.refusal.empty()) {
    ++refused;
    const std::string reason =
        verdict.refusal.substr(0, std::min(verdict.refusal.find('\n'), kMaxReasonBytes));
    ++refusals[refusals.size() < kMaxReasons || refusals.contains(reason) ? reason
                                                                          : "other reasons"];
    return;
  }
  elements += verdict.elements;
  ill_conditioned_elements += verdict.ill_conditioned;
  if (verdict.skipped > 0) {
    ++sampled;
    sampled_elements += verdict.elements;
    skipped_elements += verdict.skipped;
  }
  const bool passed = verdict.failures.empty();
  const bool says_little = passed && verdict.vacuous();
  ++(says_little ? ill_conditioned : judged);
  if (reached && !says_little) {
    for (const std::string& kind : kinds) ++(*reached)[kind];
  }
  if (passed) {
    worst_passing_share = std::max(worst_passing_share, verdict.worst_share);
  } else {
    ++failed;
  }
}

bool TargetReport::has_new_finding() const {
  return std::ranges::any_of(findings, [](const Finding& finding) { return !finding.known; });
}

}  // namespace kernfuzz
