#include "cli/report.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/finding_text.hpp"
#include "cli/text.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kShownRefusals = 3;

std::string target_lines(const TargetReport& report) {
  const Tally& tally = report.tally;
  const double unjudged = 100.0 * static_cast<double>(tally.ill_conditioned_elements) /
                          static_cast<double>(std::max<int64_t>(tally.elements, 1));
  std::string text = fmt::format(
      "{}: {}; {} judged ({} failed), {} refused, {} ill-conditioned; {:.1f}% of elements "
      "unjudged\n",
      report.target->label, counted(std::ssize(report.findings), "finding"), grouped(tally.judged),
      grouped(tally.failed), grouped(tally.refused), grouped(tally.ill_conditioned), unjudged);
  std::vector<std::pair<std::string, int64_t>> reasons(tally.refusals.begin(),
                                                       tally.refusals.end());
  std::ranges::stable_sort(reasons, std::greater(), &std::pair<std::string, int64_t>::second);
  reasons.resize(std::min(reasons.size(), kShownRefusals));
  for (const auto& [reason, count] : reasons)
    text += fmt::format("  refused {}: {}\n", grouped(count), reason);
  if (tally.unexamined > 0) {
    text += fmt::format("  {} not shrunk for lack of time; each looks like a finding above\n",
                        counted(tally.unexamined, "failure"));
  }
  return text;
}

}  // namespace

std::vector<std::pair<const Target*, const Finding*>> Report::findings() const {
  std::vector<std::pair<const Target*, const Finding*>> all;
  for (const TargetReport& report : targets) {
    for (const Finding& finding : report.findings) all.emplace_back(report.target, &finding);
  }
  std::ranges::stable_sort(
      all, [](const auto& a, const auto& b) { return is_worse(*a.second, *b.second); });
  return all;
}

int64_t Report::total(int64_t Tally::* count) const {
  int64_t sum = 0;
  for (const TargetReport& report : targets) sum += report.tally.*count;
  return sum;
}

std::string report_text(const Report& report) {
  std::string text;
  const auto findings = report.findings();
  for (const auto& [target, finding] : findings) text += finding_text(*target, *finding);
  for (const TargetReport& target : report.targets) text += target_lines(target);
  const int64_t cases = report.total(&Tally::judged) + report.total(&Tally::refused) +
                        report.total(&Tally::ill_conditioned);
  return text + fmt::format("{}{} in {}, {:.1f} s{}\n", report.interrupted ? "interrupted: " : "",
                            counted(std::ssize(findings), "finding"), counted(cases, "case"),
                            report.seconds,
                            report.seed ? fmt::format(", seed {}", *report.seed) : "");
}

}  // namespace kernfuzz
