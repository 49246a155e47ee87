// What a report says, apart from its format. Every string in it is plain text.
#pragma once

#include <string>
#include <vector>

#include "cli/report/report.hpp"
#include "fuzz/verify/comparison.hpp"

namespace kernfuzz {

enum class Standing : uint8_t {
  passed,
  failed,
  excused,   ///< It fails, but is known or shared, and does not count.
  untested,  ///< It could not be tested.
};

struct Section {
  std::string title;  ///< "Newly failing"
  std::string label;  ///< For one of its findings: "new".
  Standing standing;
  std::vector<std::pair<const Target*, const Finding*>> findings;
};

struct Table {
  std::string title;
  Names header;
  std::string alignment;  ///< 'l' or 'r' for each column.
  std::vector<Names> rows;
  Names notes;
};

/// Something that passes or fails, and is not a finding.
struct ReportedTest {
  std::string suite;
  std::string name;
  Standing standing;
  std::string text;
};

struct Document {
  std::string command;  ///< "fuzz"
  Outcome outcome;
  std::string verdict;  ///< "reject: 1 new failure"
  std::vector<Remark> facts;
  std::vector<Section> sections;  ///< None is empty, and those that fail come first.
  std::vector<Table> tables;
  std::vector<ReportedTest> checks;
  std::vector<const TargetReport*> surveyed;  ///< Those whose kinds of input were counted.
  double seconds = 0;
};

/// Each refers to its argument.
Document document_of(const Report& report, const Outcome& outcome);
Document document_of(const Comparison& comparison, const Outcome& outcome);
/// Of a run that gave no report.
Document document_of(const std::string& command, const Outcome& outcome);

/// Of what was not tested: `excused` if the user allows it.
Standing standing_of_untested(const Outcome& outcome);
/// The test "cases were judged" of one target.
ReportedTest judged_test(const TargetReport& report, const Outcome& outcome, std::string text);

std::string document_text(const Document& document);
std::string document_junit(const Document& document);
std::string document_markdown(const Document& document);
/// It runs each finding's case once more, to draw its errors.
std::string document_html(const Document& document);

std::string comparison_json(const Comparison& comparison, const Outcome& outcome);

/// "12.5%". It rounds to 0% or 100% only if it is so.
std::string percent_text(int64_t part, int64_t whole);

}  // namespace kernfuzz
