#include <algorithm>

#include "cli/report/document.hpp"
#include "cli/report/finding_text.hpp"
#include "cli/report/text.hpp"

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

std::string section_text(const Section& section) {
  std::string text = fmt::format("== {} ({})\n\n", section.title, section.findings.size());
  for (const auto& [target, finding] : section.findings) {
    text += section.standing == Standing::failed ? finding_text(*target, *finding)
                                                 : brief_finding_text(*target, *finding) + "\n";
  }
  return text;
}

}  // namespace

// What matters most comes last, where a terminal shows it.
std::string document_text(const Document& document) {
  std::string text;
  for (const Section& section : document.sections) {
    if (section.standing != Standing::failed) text += section_text(section);
  }
  for (const Table& table : document.tables) {
    text += fmt::format("== {}\n\n{}", table.title, aligned_rows(table));
    for (const std::string& note : table.notes) text += indented(note, 2);
    text += '\n';
  }
  for (const Section& section : document.sections) {
    if (section.standing == Standing::failed) text += section_text(section);
  }
  text += "== Verdict\n\n";
  for (const auto& [label, fact] : document.facts) text += field(label, fact);
  return fmt::format("{}\n{}{}\n", text, left_out_text(document.outcome), document.verdict);
}

}  // namespace kernfuzz
