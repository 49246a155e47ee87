// The document of `fuzz` and `replay`, and the steps that every document shares.
#include "cli/report/document.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/words.hpp"

namespace kernfuzz {
namespace {

TestStatus status_of_untested(const Outcome& outcome) {
  return outcome.is_allowed() ? TestStatus::skipped : TestStatus::untested;
}

/// "3 findings (2 known) in 12,000 cases, 4.1 s, seed 7"
std::string totals_text(const Report& report) {
  return fmt::format("{}{} in {}, {:.1f} s{}", report.interrupted ? "interrupted: " : "",
                     findings_phrase(report.targets), counted(report.cases(), "case"),
                     report.seconds, report.seed ? fmt::format(", seed {}", *report.seed) : "");
}

void add_fixed(const TargetReport& report, Document& document) {
  const std::string& label = report.target->label;
  for (const FixedFinding& fixed : report.fixed) {
    const FixedEntry entry{symptom_name(fixed.symptom) + " in " + label, fixed.path, fixed.reason};
    document.fixed.push_back(entry);
    document.checks.push_back({label, fmt::format("fixed: {} ({})", entry.headline, entry.path),
                               TestStatus::passed, entry.reason});
  }
}

Table fixed_table(const std::vector<FixedEntry>& fixed) {
  Table table{"Fixed", {"finding", "case", "was known as"}, "lll"};
  for (const FixedEntry& entry : fixed)
    table.rows.push_back({entry.headline, entry.path, entry.reason});
  table.notes = {"These no longer fail, and can be taken off the known list."};
  return table;
}

Table targets_table(const std::vector<TargetSummary>& targets) {
  Table table{"Targets", {kTargetColumns.begin(), kTargetColumns.end()}, "lrrrrrrr"};
  for (const TargetSummary& target : targets) {
    table.rows.push_back(target.row);
    for (const std::string& note : target.notes) table.notes.push_back(target.label + " - " + note);
  }
  return table;
}

}  // namespace

std::vector<Table> Document::all_tables() const {
  std::vector<Table> all = tables;
  if (!fixed.empty()) all.push_back(fixed_table(fixed));
  if (!targets.empty()) all.push_back(targets_table(targets));
  return all;
}

std::string status_text(std::string_view word, const Outcome& outcome) {
  return fmt::format("{}{}", word, outcome.is_allowed() ? " (allowed)" : "");
}

ReportedTest judged_test(const TargetReport& report, const Outcome& outcome, std::string text) {
  ReportedTest test{report.target->label, kJudgedTest,
                    report.tally.judged > 0 ? TestStatus::passed : TestStatus::skipped,
                    std::move(text)};
  for (const std::string& gap : gaps_of(report)) {
    if (!contains(outcome.untested, gap)) continue;
    test.status = status_of_untested(outcome);
    test.text = gap + "\n" + test.text;
  }
  return test;
}

void add_outcome_tests(Document& document) {
  const Outcome& outcome = document.outcome;
  std::vector<ReportedTest>& tests = document.checks;
  const auto add = [&](const char* name, TestStatus status, const Names& lines) {
    if (!lines.empty())
      tests.push_back({"kernfuzz", name, status, fmt::format("{}", fmt::join(lines, "\n"))});
  };
  Names untested = outcome.untested;
  for (const ReportedTest& test : tests) {
    if (test.status != status_of_untested(outcome)) continue;
    std::erase_if(untested, [&](const std::string& reason) {
      return test.text.find(reason + "\n") != std::string::npos;
    });
  }
  add("the run was completed", status_of_untested(outcome), untested);
  // Most failures are findings, which count as tests of their own.
  if (std::ranges::count(tests, TestStatus::failed, &ReportedTest::status) == 0 &&
      std::ranges::count(document.sections, TestStatus::failed, &Section::status) == 0)
    add("nothing failed", TestStatus::failed, outcome.failures);
}

Document document_of(const std::string& command, const Outcome& outcome) {
  Document document{command, outcome, std::string(name_of(outcome.status())),
                    "the run gave no result"};
  add_outcome_tests(document);
  return document;
}

Document document_of(const Report& report, const Outcome& outcome) {
  Document document{report.seed ? "fuzz" : "replay", outcome,
                    status_text(name_of(outcome.status()), outcome), totals_text(report)};
  document.seconds = report.seconds;
  document.is_compact = true;
  document.sections = {{"New findings", "new", TestStatus::failed},
                       {"Known findings", "known", TestStatus::skipped}};
  for (const auto& [target, finding] : report.findings())
    document.sections[finding->known ? 1 : 0].findings.push_back(entry_of(*target, *finding));
  std::erase_if(document.sections, [](const Section& s) { return s.findings.empty(); });

  for (const TargetReport& target : report.targets) {
    document.targets.push_back(summary_of(target));
    document.checks.push_back(judged_test(target, outcome, target_text(document.targets.back())));
    if (target.tally.reached) document.input_coverage.push_back(&target);
  }
  for (const TargetReport& target : report.targets) add_fixed(target, document);
  add_outcome_tests(document);
  return document;
}

}  // namespace kernfuzz
