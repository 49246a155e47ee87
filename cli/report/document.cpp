// The document of `fuzz` and `replay`.
#include "cli/report/document.hpp"

#include <algorithm>

#include "cli/report/text.hpp"

namespace kernfuzz {
namespace {

Table targets_table(const Report& report) {
  Table table{"Targets",
              {"target", "new", "known", "judged", "failed", "refused", "ill-conditioned",
               "elements unjudged"},
              "lrrrrrrr"};
  for (const TargetReport& target : report.targets) {
    const Tally& tally = target.tally;
    const int64_t known =
        std::ranges::count_if(target.findings, [](const Finding& f) { return !!f.known; });
    table.rows.push_back({target.target->label + device_phrase(*target.target),
                          grouped(std::ssize(target.findings) - known), grouped(known),
                          grouped(tally.judged), grouped(tally.failed), grouped(tally.refused),
                          grouped(tally.ill_conditioned),
                          percent_text(tally.ill_conditioned_elements, tally.elements)});
    for (const HarmlessRace& race : target.target->log->harmless_races()) {
      table.notes.push_back(fmt::format("{} has a harmless race at {}: {}", target.target->label,
                                        site_text(race.site), race.detail));
    }
    if (const Names idle = target.target->log->never_launched(); !idle.empty())
      table.notes.push_back(
          fmt::format("{} never launched: {}", target.target->label, listed(idle)));
    for (const std::string& lines : unreached_lines(*target.target))
      table.notes.push_back(fmt::format("{} never reached {}", target.target->label, lines));
    if (target.target->emulated()) {
      table.notes.push_back(
          fmt::format("{} ran {}", target.target->label, what_ran_where(*target.target, SIZE_MAX)));
    }
    if (tally.refusals.empty()) continue;
    const auto& [reason, count] = *std::ranges::max_element(
        tally.refusals, {}, [](const auto& entry) { return entry.second; });
    table.notes.push_back(
        fmt::format("{} refused {}: {}", target.target->label, counted(count, "case"), reason));
  }
  return table;
}

void add_fixed(const Report& report, Document& document) {
  Table table{"Fixed", {"finding", "case", "was known as"}, "lll"};
  table.notes = {"These no longer fail, and can be taken off the known list."};
  for (const TargetReport& target : report.targets) {
    for (const FixedFinding& fixed : target.fixed) {
      const std::string headline = fixed_headline(*target.target, fixed);
      table.rows.push_back({headline, fixed.path.string(), fixed.reason});
      document.checks.push_back({target.target->label,
                                 fmt::format("fixed: {} ({})", headline, fixed.path.string()),
                                 Standing::passed, fixed.reason});
    }
  }
  if (!table.rows.empty()) document.tables.push_back(std::move(table));
}

}  // namespace

std::string percent_text(int64_t part, int64_t whole) {
  if (part == 0 || part == whole) return part == 0 ? "0%" : "100%";
  const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
  return percent < 0.1 ? "<0.1%" : fmt::format("{:.1f}%", std::min(percent, 99.9));
}

Standing standing_of_untested(const Outcome& outcome) {
  return outcome.is_allowed() ? Standing::excused : Standing::untested;
}

ReportedTest judged_test(const TargetReport& report, const Outcome& outcome, std::string text) {
  ReportedTest test{report.target->label, "cases were judged",
                    report.tally.judged > 0 ? Standing::passed : Standing::excused,
                    std::move(text)};
  for (const std::string& gap : gaps_of(report)) {
    if (!contains(outcome.untested, gap)) continue;
    test.standing = standing_of_untested(outcome);
    test.text = gap + "\n" + test.text;
  }
  return test;
}

Document document_of(const std::string& command, const Outcome& outcome) {
  return {command, outcome, fmt::format("{}: the run gave no result", name_of(outcome.status()))};
}

Document document_of(const Report& report, const Outcome& outcome) {
  Document document{report.seed ? "fuzz" : "replay", outcome,
                    status_text(name_of(outcome.status()), outcome) + ": " + totals_line(report)};
  document.seconds = report.seconds;
  document.sections = {{"New findings", "new", Standing::failed},
                       {"Known findings", "known", Standing::excused}};
  for (const auto& entry : report.findings())
    document.sections[entry.second->known ? 1 : 0].findings.push_back(entry);

  for (const TargetReport& target : report.targets) {
    document.checks.push_back(judged_test(target, outcome, target_lines(target)));
    if (target.tally.reached) document.surveyed.push_back(&target);
  }
  std::erase_if(document.sections, [](const Section& s) { return s.findings.empty(); });
  add_fixed(report, document);
  document.tables.push_back(targets_table(report));
  return document;
}

}  // namespace kernfuzz
