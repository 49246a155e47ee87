#include "cli/report/document.hpp"
#include "cli/report/escape.hpp"
#include "cli/report/text.hpp"

namespace kernfuzz {
namespace {

// GitHub takes 65,536 characters in a comment.
constexpr size_t kRoomForAll = 65'000;
constexpr size_t kRoomForFindings = 34'000;
constexpr size_t kRoomForAList = 3'000;
constexpr size_t kRoomForATable = 6'000;
constexpr size_t kRoomForAFinding = 6'000;
constexpr size_t kRoomForALine = 400;

std::string abridged(std::string text, size_t room) {
  if (text.size() <= room) return text;
  // The end of a finding holds its commands.
  return text.substr(0, room / 2) + " ... " + text.substr(text.size() - room / 2);
}

std::string inline_text(const std::string& text, bool in_table = false) {
  return markdown_text(abridged(text, kRoomForALine), in_table);
}

std::string markdown_row(const Names& cells) {
  std::string line = "|";
  for (const std::string& cell : cells) line += fmt::format(" {} |", inline_text(cell, true));
  return line + "\n";
}

std::string markdown_table(const Table& table) {
  std::string text = fmt::format("### {}\n\n", inline_text(table.title));
  if (!table.rows.empty()) {
    text += markdown_row(table.header) + "|";
    for (const char side : table.alignment) text += side == 'r' ? "--:|" : "---|";
    text += "\n";
  }
  size_t shown = 0;
  while (shown < table.rows.size() && text.size() < kRoomForATable)
    text += markdown_row(table.rows[shown++]);
  if (shown < table.rows.size())
    text += fmt::format("\nLeft out for lack of room: {}.\n",
                        counted(std::ssize(table.rows) - shown, "row"));
  // The tag also keeps the start of a note from being read as a list or a quotation.
  for (size_t i = 0; i < table.notes.size() && text.size() < kRoomForATable + 2 * kRoomForALine;
       ++i)
    text += fmt::format("\n<sub>{}</sub>\n", inline_text(table.notes[i]));
  return text + "\n";
}

std::string markdown_list(std::string_view label, const Names& items) {
  std::string text;
  size_t shown = 0;
  while (shown < items.size() && text.size() < kRoomForAList)
    text += fmt::format("- {}: {}\n", label, inline_text(items[shown++]));
  if (shown < items.size())
    text += fmt::format("- Left out for lack of room: {} more.\n", items.size() - shown);
  return text.empty() ? text : text + "\n";
}

/// `room` is what all sections have left.
std::string markdown_section(const Section& section, bool verbose, size_t& room) {
  const bool failed = section.status == TestStatus::failed;
  std::string text;
  int64_t left_out = 0;
  for (const FindingEntry& entry : section.findings) {
    const std::string block =
        markdown_block(abridged(finding_text(entry, section.status, verbose), kRoomForAFinding));
    if (block.size() >= room) {
      ++left_out;
      continue;
    }
    room -= block.size() + 1;
    text += block + "\n";
  }
  if (left_out > 0)
    text += fmt::format("Left out for lack of room: {}.\n\n", counted(left_out, "finding"));
  const std::string title = fmt::format("{} ({})", section.title, section.findings.size());
  return failed ? fmt::format("### {}\n\n{}", title, text)
                : fmt::format("<details><summary>{}</summary>\n\n{}</details>\n\n", title, text);
}

}  // namespace

std::string document_markdown(const Document& document) {
  constexpr std::array kSigns{"\u2705", "\u274C", "\u26A0\uFE0F"};
  std::string text = fmt::format("## {} kernfuzz {}\n\n**{}**\n\n",
                                 kSigns[static_cast<size_t>(document.outcome.status())],
                                 document.command, inline_text(document.verdict()));
  for (const auto& [label, fact] : document.facts) {
    if (text.size() > 2 * kRoomForAList) break;  // `verify` has facts for each of its targets
    text += fmt::format("- {}: {}\n", label, inline_text(fact));
  }
  if (!document.facts.empty()) text += "\n";
  text += markdown_list("Not tested", document.outcome.untested);
  text += markdown_list("Note", document.outcome.notes);
  size_t room = kRoomForFindings;
  for (const Section& section : document.sections)
    text += markdown_section(section, document.is_verbose, room);
  int64_t left_out = 0;
  for (const Table& table : document.all_tables()) {
    const std::string own = markdown_table(table);
    const bool fits = text.size() + own.size() < kRoomForAll;
    text += fits ? own : "";
    left_out += fits ? 0 : 1;
  }
  if (left_out > 0)
    text += fmt::format("Left out for lack of room: {}.\n", counted(left_out, "table"));
  return text;
}

}  // namespace kernfuzz
