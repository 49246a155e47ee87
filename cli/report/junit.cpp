#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "cli/report/document.hpp"
#include "cli/report/escape.hpp"

namespace kernfuzz {
namespace {

std::string test_case(const ReportedTest& test, const std::string& name) {
  constexpr std::array kElements{"system-out", "failure", "skipped", "error"};
  const char* element = kElements[static_cast<size_t>(test.status)];
  const std::string message =
      test.status == TestStatus::passed
          ? ""
          : fmt::format(" message=\"{}\"", markup_text(test.text.substr(0, test.text.find('\n'))));
  return fmt::format(
      "    <testcase classname=\"{}\" name=\"{}\" time=\"0\">\n      <{}{}>{}</{}>\n    "
      "</testcase>\n",
      markup_text(test.suite), markup_text(name), element, message, markup_text(test.text),
      element);
}

std::string counts_of(const std::vector<ReportedTest>& tests) {
  const auto count = [&](TestStatus s) {
    return std::ranges::count(tests, s, &ReportedTest::status);
  };
  return fmt::format(R"(tests="{}" failures="{}" errors="{}")", tests.size(),
                     count(TestStatus::failed), count(TestStatus::untested));
}

}  // namespace

std::string document_junit(const Document& document) {
  std::vector<ReportedTest> tests;
  for (const Section& section : document.sections) {
    for (const FindingEntry& entry : section.findings) {
      // The first line is the message.
      tests.push_back({entry.target->label, section.label + ": " + entry.name, section.status,
                       entry.known.value_or(entry.detail) + "\n\n" + finding_text(entry, true)});
    }
  }
  tests.insert(tests.end(), document.checks.begin(), document.checks.end());
  std::map<std::string, std::vector<ReportedTest>> suites;
  for (const ReportedTest& test : tests) suites[test.suite].push_back(test);

  std::string xml = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"kernfuzz {}\" {} "
      "time=\"{:.3f}\">\n",
      document.command, counts_of(tests), document.seconds);
  for (const auto& [suite, own] : suites) {
    xml += fmt::format("  <testsuite name=\"{}\" {} skipped=\"{}\" time=\"{:.3f}\">\n",
                       markup_text(suite), counts_of(own),
                       std::ranges::count(own, TestStatus::skipped, &ReportedTest::status),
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
