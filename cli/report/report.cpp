#include "cli/report/report.hpp"

#include <algorithm>

#include "core/base/words.hpp"

namespace kernfuzz {

std::vector<std::pair<const Target*, const Finding*>> Report::findings() const {
  std::vector<std::pair<const Target*, const Finding*>> all;
  for (const TargetReport& report : targets) {
    for (const Finding& finding : report.findings) all.emplace_back(report.target, &finding);
  }
  std::ranges::stable_sort(all, [](const auto& a, const auto& b) {
    const bool a_known = a.second->known.has_value();
    return a_known != b.second->known.has_value() ? !a_known : is_worse(*a.second, *b.second);
  });
  return all;
}

int64_t Report::total(int64_t Tally::* count) const {
  int64_t sum = 0;
  for (const TargetReport& report : targets) sum += report.tally.*count;
  return sum;
}

int64_t Report::cases() const {
  return total(&Tally::judged) + total(&Tally::refused) + total(&Tally::ill_conditioned);
}

Outcome outcome_of(const Report& report, Outcome outcome) {
  const int64_t fresh = std::ranges::count_if(
      report.findings(), [](const auto& entry) { return !entry.second->known; });
  if (fresh > 0) outcome.failures.push_back(counted(fresh, "new finding"));
  if (report.interrupted) outcome.untested.emplace_back("the run was interrupted");
  if (!report.error.empty()) outcome.untested.push_back(report.error);
  const bool any_judged = report.total(&Tally::judged) > 0;
  for (const TargetReport& target : report.targets) {
    // A replay asks only for its files, and of several targets some may take none.
    const bool has_no_file = !report.seed && target.tally.cases() == target.tally.not_taken;
    if (!has_no_file || !any_judged) add_gaps(target, outcome);
    add_remarks(target, outcome);
  }
  return outcome;
}

}  // namespace kernfuzz
