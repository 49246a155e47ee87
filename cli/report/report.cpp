#include "cli/report/report.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/report/finding_text.hpp"
#include "cli/report/text.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kShownRefusals = 3;

std::string findings_phrase(std::span<const TargetReport> reports) {
  int64_t all = 0;
  int64_t known = 0;
  for (const TargetReport& report : reports) {
    all += std::ssize(report.findings);
    known += std::ranges::count_if(report.findings, [](const Finding& f) { return !!f.known; });
  }
  return counted(all, "finding") + (known > 0 ? fmt::format(" ({} known)", grouped(known)) : "");
}

}  // namespace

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

std::string status_text(std::string_view word, const Outcome& outcome) {
  return fmt::format("{}{}", word, outcome.is_allowed() ? " (allowed)" : "");
}

std::string left_out_text(const Outcome& outcome) {
  std::string text;
  for (const std::string& note : outcome.notes) text += "note: " + note + "\n";
  for (const std::string& reason : outcome.untested) text += "not tested: " + reason + "\n";
  return text;
}

std::string device_phrase(const Target& target) {
  if (!target.domain.declaration().versions.contains("device")) return "";
  if (target.device.kind == DeviceKind::cpu) return " on the CPU";
  const std::string arch = versions_of(target)["arch"];
  Names details{target.emulated() ? "" : target.device.name, arch};
  std::erase(details, "");
  return (target.emulated() ? " on the emulator" : " on the GPU") +
         (details.empty() ? "" : fmt::format(" ({})", fmt::join(details, ", ")));
}

std::string what_ran_where(const Target& target, size_t most_names) {
  const Names on_host = target.log->on_host();
  return counted(target.log->launched_count(), "kernel") + " emulated" +
         (on_host.empty() ? "" : "; on the host: " + listed(on_host, most_names));
}

Names unreached_lines(const Target& target) {
  Names files;
  Names untouched;
  for (const auto& [file, lines] : target.log->lines()) {
    if (lines.reached.empty()) {
      untouched.push_back(Path(file).filename());
      continue;
    }
    const std::vector<int64_t> missed = lines.unreached();
    Names ranges;
    for (size_t first = 0, last = 0; first < missed.size(); first = ++last) {
      while (last + 1 < missed.size() && missed[last + 1] == missed[last] + 1) ++last;
      ranges.push_back(first == last ? std::to_string(missed[first])
                                     : fmt::format("{}-{}", missed[first], missed[last]));
    }
    if (missed.empty()) continue;
    files.push_back(fmt::format("{}: {} ({} of {})", file, fmt::join(ranges, ", "), missed.size(),
                                counted(std::ssize(lines.code), "line")));
  }
  if (!untouched.empty()) files.push_back(fmt::format("{}: any line", fmt::join(untouched, ", ")));
  return files;
}

std::string target_lines(const TargetReport& report) {
  const Tally& tally = report.tally;
  const double unjudged = 100.0 * static_cast<double>(tally.ill_conditioned_elements) /
                          static_cast<double>(std::max<int64_t>(tally.elements, 1));
  std::string text = fmt::format(
      "{}: {}; {} judged ({} failed), {} refused, {} ill-conditioned; {:.1f}% of elements "
      "unjudged\n",
      report.target->label + device_phrase(*report.target), findings_phrase({&report, 1}),
      grouped(tally.judged), grouped(tally.failed), grouped(tally.refused),
      grouped(tally.ill_conditioned), unjudged);
  if (report.target->emulated()) text += "  ran " + what_ran_where(*report.target) + "\n";
  if (tally.sampled > 0) {
    text += fmt::format(
        "  sampled {}: {:.1f}% of those elements were judged exactly, the rest by cheap checks\n",
        counted(tally.sampled, "large case"),
        100.0 * static_cast<double>(tally.sampled_elements) /
            static_cast<double>(tally.sampled_elements + tally.skipped_elements));
  }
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
  if (const CompileLog& compiled = *report.target->compiled; compiled.count() > 0) {
    text += fmt::format("  {} took {:.1f} s to compile or load\n",
                        counted(compiled.count(), "specialisation"), compiled.seconds());
  }
  for (const HarmlessRace& race : report.target->log->harmless_races())
    text += fmt::format("  harmless race at {}: {}\n", site_text(race.site), race.detail);
  if (const Names idle = report.target->log->never_launched(); !idle.empty())
    text += "  never launched: " + listed(idle) + "\n";
  for (const std::string& lines : unreached_lines(*report.target))
    text += "  never reached in " + lines + "\n";
  return text;
}

std::string totals_line(const Report& report) {
  return fmt::format("{}{} in {}, {:.1f} s{}", report.interrupted ? "interrupted: " : "",
                     findings_phrase(report.targets), counted(report.cases(), "case"),
                     report.seconds, report.seed ? fmt::format(", seed {}", *report.seed) : "");
}

std::string fixed_headline(const Target& target, const FixedFinding& fixed) {
  const std::string_view check = name_of(fixed.symptom.check);
  const std::string& output = fixed.symptom.output;
  return fmt::format("{}{} in {}", check, output.empty() ? "" : " of " + output, target.label);
}

std::string brief_finding_text(const Target& target, const Finding& finding) {
  const std::string& detail = finding.failure.detail;
  std::string text = headline(target, finding) + "\n";
  if (!finding.known) text += indented(detail, 2);
  for (const auto& [label, remark] : finding_remarks(target, finding)) {
    const bool wanted =
        label == (finding.known ? "known" : "needs") || label == "at" || label == "seen";
    if (wanted) text += field(label, remark);
  }
  return finding.path.empty() ? text : text + field("case", finding.path.string());
}

std::string report_text(const Report& report, const Outcome& outcome) {
  std::string text;
  // What is new comes last, where a terminal shows it.
  const auto findings = report.findings();
  for (const auto& [target, finding] : findings) {
    if (finding->known) text += brief_finding_text(*target, *finding) + "\n";
  }
  for (const TargetReport& target : report.targets) {
    for (const FixedFinding& fixed : target.fixed) {
      text += fmt::format("fixed: {} no longer shows; take it off the known list\n{}{}\n",
                          fixed_headline(*target.target, fixed), field("was", fixed.reason),
                          field("case", fixed.path.string()));
    }
  }
  for (const auto& [target, finding] : findings) {
    if (!finding->known) text += finding_text(*target, *finding);
  }
  for (const TargetReport& target : report.targets) text += target_lines(target);
  text += left_out_text(outcome);
  // The count of findings tells a pass from a failure, but not from this.
  if (outcome.status() == Outcome::Status::incomplete)
    text += status_text(name_of(outcome.status()), outcome) + ": ";
  return text + totals_line(report) + "\n";
}

}  // namespace kernfuzz
