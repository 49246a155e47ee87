// What a report says, apart from its format. A result becomes a document once, and each format only
// lays it out. Every string in it is plain text.
#pragma once

#include <string>
#include <vector>

#include "cli/report/finding_entry.hpp"
#include "cli/report/report.hpp"
#include "cli/report/target_summary.hpp"
#include "fuzz/verify/comparison.hpp"

namespace kernfuzz {

enum class TestStatus : uint8_t {
  passed,
  failed,
  skipped,   ///< It fails, but is known or shared, and does not count.
  untested,  ///< It could not be tested.
};

struct Section {
  std::string title;  ///< "Newly failing"
  std::string label;  ///< For one of its findings: "new".
  TestStatus status;
  std::vector<FindingEntry> findings;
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
  TestStatus status;
  std::string text;
};

/// An entry of the known list that no longer fails.
struct FixedEntry {
  std::string headline;  ///< "mismatch of out in torch.sdpa"
  std::string path;      ///< Of its case.
  std::string reason;    ///< Why it was accepted.
};

struct Document {
  std::string command;  ///< "fuzz"
  Outcome outcome;
  std::string status;   ///< "reject"
  std::string summary;  ///< "1 new failure"
  std::vector<Remark> facts;
  std::vector<Section> sections;  ///< None is empty, and those that fail come first.
  std::vector<FixedEntry> fixed;
  std::vector<TargetSummary> targets;
  std::vector<Table> tables;
  std::vector<ReportedTest> checks;
  std::vector<const TargetReport*> input_coverage;  ///< Targets whose kinds of input were counted.
  double seconds = 0;
  /// A terminal shows it without headings, since its summary and its findings speak for themselves.
  bool is_compact = false;
  bool is_verbose = false;  ///< The terminal and Markdown then show the evidence of findings too.

  std::string verdict() const { return status + ": " + summary; }
  /// With `fixed` and `targets` as tables too, for a format that has room for them.
  std::vector<Table> all_tables() const;
};

/// Each refers to its argument.
Document document_of(const Report& report, const Outcome& outcome);
Document document_of(const Comparison& comparison, const Outcome& outcome);
/// Of a run that gave no report.
Document document_of(const std::string& command, const Outcome& outcome);

std::string document_text(const Document& document);
std::string document_junit(const Document& document);
std::string document_markdown(const Document& document);
std::string document_sarif(const Document& document);
/// A SARIF file with one run, which has these results.
std::string sarif_text(const Json& results, bool is_complete);
/// It runs each finding's case once more, to draw its errors.
std::string document_html(const Document& document);

std::string comparison_json(const Comparison& comparison, const Outcome& outcome);

// The steps that the documents of all commands share.

/// The word for its status, and "(allowed)" after it if so.
std::string status_text(std::string_view word, const Outcome& outcome);
inline constexpr const char* kJudgedTest = "cases were judged";
/// That test, of one target.
ReportedTest judged_test(const TargetReport& report, const Outcome& outcome, std::string text);
/// The last step: adds a test for what the outcome holds and no other test shows.
void add_outcome_tests(Document& document);

// The parts of the text that other formats quote.

/// What is wrong, where and what to do; then the case, and the commands to reproduce it.
std::string finding_text(const FindingEntry& entry, bool with_evidence);
/// The whole of a finding that fails the run, or else a few lines.
std::string finding_text(const FindingEntry& entry, TestStatus status, bool with_evidence);
std::string target_text(const TargetSummary& summary);

}  // namespace kernfuzz
