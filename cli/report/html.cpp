#include "cli/report/case_view.hpp"
#include "cli/report/escape.hpp"
#include "cli/report/html_parts.hpp"
#include "cli/report/html_style.hpp"
#include "cli/report/text.hpp"
#include "core/cases/case_file.hpp"
#include "properties/generate/mutate.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kOpenFindings = 3;

const char* class_of(TestStatus status) {
  constexpr std::array kClasses{"passed", "failed", "skipped", "untested"};
  return kClasses[static_cast<size_t>(status)];
}

std::string remark_html(std::string_view label, std::string_view text, std::string_view code = "") {
  const std::string body = markup_text(text);
  return fmt::format("<dt>{}</dt><dd>{}</dd>\n", markup_text(label),
                     code.empty() ? body : fmt::format("<pre class=\"{}\">{}</pre>", code, body));
}

std::string without_indent(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    if (text.starts_with("  ")) text.remove_prefix(2);
    const size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    result += text.substr(0, end);
    text.remove_prefix(end);
  }
  return result;
}

/// The shrunk case is often one cell, so the shape of the fault shows only in the original.
std::string figures_html(Job& job, const FindingEntry& entry) {
  const Finding& finding = *entry.finding;
  const Symptom& symptom = finding.failure.symptom;
  const std::string shrunk =
      mask_html(finding.repro()) + errors_html(job, *entry.target, finding.smallest, symptom, true);
  std::string original;
  if (finding.original && *finding.original != finding.smallest && bulk_of(*finding.original) <= 1)
    original = mask_html(*finding.original) +
               errors_html(job, *entry.target, *finding.original, symptom, false);
  const auto panel = [&](const std::string& title, const std::string& figures) {
    const std::string heading =
        original.empty() ? "" : fmt::format("<h3>{}</h3>", markup_text(title));
    return figures.empty() ? ""
                           : fmt::format("<section>{}<div class=\"figures\">{}</div></section>\n",
                                         heading, figures);
  };
  if (original.empty()) return panel("", shrunk);
  return fmt::format("<div class=\"figures\">{}{}</div>\n",
                     panel("As it was found: " + size_text(*finding.original), original),
                     panel("Shrunk: " + size_text(finding.repro()), shrunk));
}

std::string finding_html(Job& job, const Section& section, const FindingEntry& entry, bool open) {
  const Case& c = entry.finding->repro();
  std::string remarks;
  for (const auto& [label, text] : entry.remarks) remarks += remark_html(label, text);
  for (const auto& [label, text] : entry.evidence) remarks += remark_html(label, text);
  remarks += remark_html("case", without_indent(entry.inputs), "well");
  for (const auto& [label, command] : entry.commands)
    remarks += remark_html(label, command, "well command");
  if (entry.commands.empty()) remarks += remark_html("not saved", case_text(c), "well command");
  return fmt::format(
      "<details class=\"{}\"{}><summary><span class=\"tag\">{}</span><b>{}</b> "
      "<span class=\"soft\">{}; {}</span></summary>\n<div class=\"body\">"
      "<pre class=\"detail\">{}</pre>\n{}<dl>\n{}</dl></div></details>\n",
      class_of(section.status), open ? " open" : "", section.label, markup_text(entry.headline),
      markup_text(entry.scope), markup_text(entry.input_kind), markup_text(entry.detail),
      figures_html(job, entry), remarks);
}

std::string section_html(Job& job, const Section& section) {
  std::string html = fmt::format("<h2>{} <span class=\"soft\">{}</span></h2>\n", section.title,
                                 section.findings.size());
  for (size_t i = 0; i < section.findings.size(); ++i) {
    html += finding_html(job, section, section.findings[i],
                         section.status == TestStatus::failed && i < kOpenFindings);
  }
  return html;
}

}  // namespace

std::string table_html(const Table& table) {
  const auto row_html = [&](const Names& cells, const char* tag) {
    std::string html = "<tr>";
    for (size_t i = 0; i < cells.size(); ++i) {
      html += fmt::format("<{0}{1}>{2}</{0}>", tag, table.alignment[i] == 'r' ? " class=\"r\"" : "",
                          markup_text(cells[i]));
    }
    return html + "</tr>\n";
  };
  std::string html;
  for (const Names& row : table.rows) html += row_html(row, "td");
  if (!html.empty())
    html = fmt::format("<div class=\"scroll\"><table>\n{}{}</table></div>\n",
                       row_html(table.header, "th"), html);
  for (const std::string& note : table.notes)
    html += fmt::format("<p class=\"note\">{}</p>\n", markup_text(note));
  return html;
}

std::string document_html(const Document& document) {
  std::string facts;
  for (const auto& [label, fact] : document.facts) facts += remark_html(label, fact);
  for (const std::string& reason : document.outcome.untested)
    facts += remark_html("not tested", reason);
  for (const std::string& note : document.outcome.notes) facts += remark_html("note", note);
  constexpr std::array kStatuses{TestStatus::passed, TestStatus::failed, TestStatus::untested};
  const TestStatus status = kStatuses[static_cast<size_t>(document.outcome.status())];
  std::string html = fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
      "'unsafe-inline'\">\n"
      "<title>kernfuzz {0}: {1}</title>\n<style>{2}</style>\n</head>\n<body>\n"
      "<header class=\"{3}\"><div class=\"soft\">kernfuzz "
      "{0}</div><h1>{1}</h1><dl>\n{4}</dl></header>\n<main>\n",
      document.command, markup_text(document.verdict()), kPageStyle, class_of(status), facts);
  Job job;
  for (const Section& section : document.sections) html += section_html(job, section);
  for (const Table& table : document.all_tables())
    html += fmt::format("<h2>{}</h2>\n<div class=\"panel\">{}</div>\n", markup_text(table.title),
                        table_html(table));
  if (!document.input_coverage.empty()) html += "<h2>Kinds of input reached</h2>\n";
  for (const TargetReport* report : document.input_coverage)
    html += reach_html(*report, document.input_coverage.size() == 1);
  return html + "</main>\n<footer>kernfuzz " KERNFUZZ_VERSION "</footer>\n</body>\n</html>\n";
}

}  // namespace kernfuzz
