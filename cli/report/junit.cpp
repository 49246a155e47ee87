#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "cli/report/document.hpp"
#include "cli/report/escape.hpp"
#include "cli/report/finding_text.hpp"

namespace kernfuzz {
namespace {

// CI servers follow a test by its name, so this holds what is the same from one run to the next.
std::string test_name(const Section& section, const Finding& finding) {
  const std::string_view check = name_of(finding.failure.symptom.check);
  const std::string& output = finding.failure.symptom.output;
  Names needs;
  for (const Need& need : finding.analysis.needs) needs.push_back(need.name);
  if (needs.empty() || finding.known) needs = {finding.path.filename().string()};
  return fmt::format("{}: {}{} ({})", section.label, check, output.empty() ? "" : " of " + output,
                     fmt::join(needs, ", "));
}

std::string test_case(const ReportedTest& test, const std::string& name) {
  constexpr std::array kElements{"system-out", "failure", "skipped", "error"};
  const char* element = kElements[static_cast<size_t>(test.standing)];
  const std::string message =
      test.standing == Standing::passed
          ? ""
          : fmt::format(" message=\"{}\"", markup_text(test.text.substr(0, test.text.find('\n'))));
  return fmt::format(
      "    <testcase classname=\"{}\" name=\"{}\" time=\"0\">\n      <{}{}>{}</{}>\n    "
      "</testcase>\n",
      markup_text(test.suite), markup_text(name), element, message, markup_text(test.text),
      element);
}

void add_outcome_tests(const Outcome& outcome, std::vector<ReportedTest>& tests) {
  const auto add = [&](const char* name, Standing standing, const Names& lines) {
    if (!lines.empty())
      tests.push_back({"kernfuzz", name, standing, fmt::format("{}", fmt::join(lines, "\n"))});
  };
  Names untested = outcome.untested;
  for (const ReportedTest& test : tests) {
    if (test.standing != standing_of_untested(outcome)) continue;
    std::erase_if(untested, [&](const std::string& reason) {
      return test.text.find(reason + "\n") != std::string::npos;
    });
  }
  add("the run was completed", standing_of_untested(outcome), untested);
  // Most failures are findings, which have tests of their own.
  if (std::ranges::count(tests, Standing::failed, &ReportedTest::standing) == 0)
    add("nothing failed", Standing::failed, outcome.failures);
}

std::string counts_of(const std::vector<ReportedTest>& tests) {
  const auto count = [&](Standing s) {
    return std::ranges::count(tests, s, &ReportedTest::standing);
  };
  return fmt::format(R"(tests="{}" failures="{}" errors="{}")", tests.size(),
                     count(Standing::failed), count(Standing::untested));
}

}  // namespace

std::string document_junit(const Document& document) {
  std::vector<ReportedTest> tests;
  for (const Section& section : document.sections) {
    for (const auto& [target, finding] : section.findings) {
      // The first line is the message.
      tests.push_back({target->label, test_name(section, *finding), section.standing,
                       fmt::format("{}\n\n{}", finding->known.value_or(finding->failure.detail),
                                   finding_text(*target, *finding))});
    }
  }
  tests.insert(tests.end(), document.checks.begin(), document.checks.end());
  add_outcome_tests(document.outcome, tests);
  std::map<std::string, std::vector<ReportedTest>> suites;
  for (const ReportedTest& test : tests) suites[test.suite].push_back(test);

  std::string xml = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"kernfuzz {}\" {} "
      "time=\"{:.3f}\">\n",
      document.command, counts_of(tests), document.seconds);
  for (const auto& [suite, own] : suites) {
    xml += fmt::format("  <testsuite name=\"{}\" {} skipped=\"{}\" time=\"{:.3f}\">\n",
                       markup_text(suite), counts_of(own),
                       std::ranges::count(own, Standing::excused, &ReportedTest::standing),
                       document.seconds / static_cast<double>(suites.size()));
    std::map<std::string, int> uses;
    for (const ReportedTest& test : own) {
      const int use = ++uses[test.name];
      xml += test_case(test, use == 1 ? test.name : fmt::format("{} {}", test.name, use));
    }
    if (const Names& notes = document.outcome.notes; !notes.empty()) {
      xml += fmt::format("    <system-out>{}</system-out>\n",
                         markup_text(fmt::format("{}", fmt::join(notes, "\n"))));
    }
    xml += "  </testsuite>\n";
  }
  return xml + "</testsuites>\n";
}

}  // namespace kernfuzz
