#include "cli/report/target_summary.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/index_ranges.hpp"
#include "core/base/words.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kShownRefusals = 3;

int64_t known_count(const TargetReport& report) {
  return std::ranges::count_if(report.findings, [](const Finding& f) { return !!f.known; });
}

double percent(int64_t part, int64_t whole) {
  return 100 * static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

/// For each file with lines that no emulated case reached: "norm.cu: 31, 40-42 (4 of 57 lines)".
Names unreached_lines(const Target& target) {
  Names files;
  Names untouched;
  for (const auto& [file, lines] : target.log->lines()) {
    if (lines.reached.empty()) {
      untouched.push_back(Path(file).filename());
    } else if (const std::vector<int64_t> missed = lines.unreached(); !missed.empty()) {
      files.push_back(fmt::format("{}: {} ({} of {})", file, ranges_text(missed), missed.size(),
                                  counted(std::ssize(lines.code), "line")));
    }
  }
  if (!untouched.empty()) files.push_back(fmt::format("{}: any line", fmt::join(untouched, ", ")));
  return files;
}

Names target_notes(const TargetReport& report) {
  const Target& target = *report.target;
  const Tally& tally = report.tally;
  Names notes;
  if (target.emulated()) notes.push_back("ran " + what_ran_where(target));
  if (tally.sampled > 0) {
    notes.push_back(fmt::format(
        "sampled {}: {:.1f}% of those elements were judged exactly, the rest by cheap checks",
        counted(tally.sampled, "large case"),
        percent(tally.sampled_elements, tally.sampled_elements + tally.skipped_elements)));
  }
  std::ranges::move(refusal_lines(tally, kShownRefusals), std::back_inserter(notes));
  if (!report.avoided.empty())
    notes.push_back("always refused, so later cases mostly avoided: " + listed(report.avoided));
  if (tally.unexamined > 0) {
    notes.push_back(counted(tally.unexamined, "failure") +
                    " not shrunk for lack of time; each looks like a finding above");
  }
  if (const CompileLog& compiled = *target.compiled; compiled.count() > 0) {
    notes.push_back(fmt::format("{} took {:.1f} s to compile or load; the cases had {}",
                                counted(compiled.count(), "specialisation"), compiled.seconds(),
                                counted(std::ssize(tally.shapes), "distinct shape")));
  }
  for (const HarmlessRace& race : target.log->harmless_races())
    notes.push_back(fmt::format("harmless race at {}: {}", site_text(race.site), race.detail));
  if (const Names idle = target.log->never_launched(); !idle.empty())
    notes.push_back("never launched: " + listed(idle));
  for (const std::string& lines : unreached_lines(target))
    notes.push_back("never reached in " + lines);
  return notes;
}

}  // namespace

TargetSummary summary_of(const TargetReport& report) {
  const Tally& tally = report.tally;
  const std::string name = report.target->label + device_phrase(*report.target);
  const int64_t known = known_count(report);
  return {
      report.target->label,
      fmt::format("{}: {}; {} judged ({} failed), {} refused, {} ill-conditioned; {:.1f}% of "
                  "elements unjudged",
                  name, findings_phrase({&report, 1}), grouped(tally.judged), grouped(tally.failed),
                  grouped(tally.refused), grouped(tally.ill_conditioned),
                  percent(tally.ill_conditioned_elements, tally.elements)),
      {name, grouped(std::ssize(report.findings) - known), grouped(known), grouped(tally.judged),
       grouped(tally.failed), grouped(tally.refused), grouped(tally.ill_conditioned),
       percent_text(tally.ill_conditioned_elements, tally.elements)},
      target_notes(report)};
}

std::string findings_phrase(std::span<const TargetReport> reports) {
  int64_t all = 0;
  int64_t known = 0;
  for (const TargetReport& report : reports) {
    all += std::ssize(report.findings);
    known += known_count(report);
  }
  return counted(all, "finding") + (known > 0 ? fmt::format(" ({} known)", grouped(known)) : "");
}

Names refusal_lines(const Tally& tally, size_t most) {
  std::vector<std::pair<std::string, int64_t>> reasons(tally.refusals.begin(),
                                                       tally.refusals.end());
  std::ranges::stable_sort(reasons, std::greater(), &std::pair<std::string, int64_t>::second);
  reasons.resize(std::min(reasons.size(), most));
  Names lines;
  for (const auto& [reason, count] : reasons)
    lines.push_back(fmt::format("refused {}: {}", grouped(count), reason));
  return lines;
}

std::string device_phrase(const Target& target) {
  if (!target.domain.declaration().versions.contains("device")) return "";
  if (target.device.kind == DeviceKind::cpu) return " on the CPU";
  const std::string code = versions_of(target)["arch"];
  Names details{target.emulated() ? "" : target.device.name, target.device.arch,
                code == target.device.arch ? "" : "code for " + code};
  std::erase(details, "");
  return (target.emulated() ? " on the emulator" : " on the GPU") +
         (details.empty() ? "" : fmt::format(" ({})", fmt::join(details, ", ")));
}

std::string what_ran_where(const Target& target) {
  const Names on_host = target.log->on_host();
  return counted(target.log->launched_count(), "kernel") + " emulated" +
         (on_host.empty() ? "" : "; on the host: " + listed(on_host));
}

std::string percent_text(int64_t part, int64_t whole) {
  if (part == 0 || part == whole) return part == 0 ? "0%" : "100%";
  const double share = percent(part, whole);
  return share < 0.1 ? "<0.1%" : fmt::format("{:.1f}%", std::min(share, 99.9));
}

}  // namespace kernfuzz
