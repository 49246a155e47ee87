// A document, for a terminal.
#include <algorithm>

#include "cli/report/document.hpp"
#include "cli/report/text.hpp"
#include "core/cases/case_file.hpp"

namespace kernfuzz {
namespace {

std::string aligned_rows(const Table& table) {
  if (table.rows.empty()) return "";
  std::vector<Names> rows = table.rows;
  rows.insert(rows.begin(), table.header);
  std::vector<size_t> widths(table.header.size());
  for (const Names& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Names& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += table.alignment[i] == 'r'
                  ? fmt::format("  {:>{}}", row[i], widths[i])
                  : fmt::format("  {:<{}}", row[i], i + 1 < row.size() ? widths[i] : 0);
    }
    text += '\n';
  }
  return text;
}

std::string fields(const std::vector<Remark>& remarks) {
  std::string text;
  for (const auto& [label, remark] : remarks) text += field(label, remark);
  return text;
}

/// Those that fail the run, or else the others.
std::string sections_text(const Document& document, bool failed) {
  std::string text;
  for (const Section& section : document.sections) {
    if ((section.status == TestStatus::failed) != failed) continue;
    if (!document.is_compact)
      text += fmt::format("== {} ({})\n\n", section.title, section.findings.size());
    for (const FindingEntry& entry : section.findings)
      text += finding_text(entry, section.status, document.is_verbose) + (failed ? "" : "\n");
  }
  return text;
}

}  // namespace

std::string finding_text(const FindingEntry& entry, bool with_evidence) {
  std::string text = fmt::format("{:<71} {}\n{}{}\n{}\n", entry.headline, entry.input_kind,
                                 indented(entry.detail, 2), fields(entry.remarks), entry.inputs);
  if (!entry.mask_picture.empty()) text += entry.mask_picture + "\n";
  if (with_evidence) text += fields(entry.evidence);
  // A command is not wrapped, so that it can be pasted.
  for (const auto& [label, command] : entry.commands)
    text += fmt::format("  {:<9} {}\n", label + ":", command);
  if (entry.commands.empty()) {
    text +=
        "  not saved; this is its case file:\n" + indented(case_text(entry.finding->repro()), 4);
  }
  return text + "\n";
}

std::string finding_text(const FindingEntry& entry, TestStatus status, bool with_evidence) {
  if (status == TestStatus::failed) return finding_text(entry, with_evidence);
  return entry.headline + "\n" + (entry.known ? "" : indented(entry.detail, 2)) +
         fields(entry.brief_remarks);
}

std::string target_text(const TargetSummary& summary) {
  std::string text = summary.counts + "\n";
  for (const std::string& note : summary.notes) text += "  " + note + "\n";
  return text;
}

// What matters most comes last, where a terminal shows it.
std::string document_text(const Document& document) {
  std::string text = sections_text(document, false);
  for (const FixedEntry& entry : document.fixed) {
    text += fmt::format("fixed: {} no longer shows; take it off the known list\n{}\n",
                        entry.headline, fields({{"was", entry.reason}, {"case", entry.path}}));
  }
  for (const Table& table : document.tables) {
    text += fmt::format("== {}\n\n{}", table.title, aligned_rows(table));
    for (const std::string& note : table.notes) text += indented(note, 2);
    text += '\n';
  }
  text += sections_text(document, true);
  for (const TargetSummary& target : document.targets) text += target_text(target);
  if (!document.is_compact) text += fmt::format("== Verdict\n\n{}\n", fields(document.facts));
  for (const std::string& note : document.outcome.notes) text += "note: " + note + "\n";
  for (const std::string& reason : document.outcome.untested)
    text += "not tested: " + reason + "\n";
  // The count of findings tells a pass from a failure, but not from an incomplete run.
  const bool needs_status =
      !document.is_compact || document.outcome.status() == Outcome::Status::incomplete;
  return text + (needs_status ? document.verdict() : document.summary) + "\n";
}

}  // namespace kernfuzz
