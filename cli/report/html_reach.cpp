#include <algorithm>

#include "cli/report/escape.hpp"
#include "cli/report/html_parts.hpp"
#include "cli/report/text.hpp"
#include "properties/declare/input_kinds.hpp"

namespace kernfuzz {
namespace {

int64_t cases_of_kind(const Tally& tally, const InputKind& kind) {
  const auto found = tally.reached->find(kind.id);
  return found == tally.reached->end() ? 0 : found->second;
}

std::string conditions_html(const Tally& tally, const std::vector<InputKind>& kinds) {
  std::array<std::string, 3> groups;
  for (const InputKind& kind : kinds) {
    if (!kind.axis.empty()) continue;
    const int64_t cases = cases_of_kind(tally, kind);
    const std::string phrase = markup_text(kind.phrase);
    if (cases > 0) {
      groups[1] += fmt::format("<span>{} <small>{}</small></span>", phrase, grouped(cases));
    } else {
      groups[kind.taken ? 0 : 2] +=
          fmt::format("<span class=\"{}\">{}</span>", kind.taken ? "missed" : "soft", phrase);
    }
  }
  constexpr std::array kLabels{"missed", "reached", "not taken"};
  std::string html;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!groups[i].empty())
      html += fmt::format("<dt>{}</dt><dd class=\"kinds\">{}</dd>\n", kLabels[i], groups[i]);
  }
  return html;
}

// The kinds of one axis lie together, and every axis has the same ranges.
std::string sizes_html(const Tally& tally, const std::vector<InputKind>& kinds) {
  std::string header;
  std::string rows;
  for (auto first = kinds.begin(), last = first; first != kinds.end(); first = last) {
    last =
        std::find_if(first, kinds.end(), [&](const InputKind& k) { return k.axis != first->axis; });
    if (first->axis.empty() ||
        std::none_of(first, last, [](const InputKind& k) { return k.taken; }))
      continue;
    header.clear();
    rows += fmt::format("<tr><td>{}</td>", first->axis);
    for (const InputKind& kind : std::span(first, last)) {
      const int64_t cases = cases_of_kind(tally, kind);
      header += fmt::format("<th class=\"r\">{}</th>", kind.phrase);
      rows += cases == 0 && !kind.taken ? "<td class=\"r soft\" title=\"not taken\">&ndash;</td>"
                                        : fmt::format("<td class=\"r{}\">{}</td>",
                                                      cases == 0 ? " missed" : "", grouped(cases));
    }
    rows += "</tr>\n";
  }
  return fmt::format(
      "<dt>sizes</dt><dd class=\"scroll\"><table><tr><th></th>{}</tr>\n{}</table></dd>\n", header,
      rows);
}

}  // namespace

std::string reach_html(const TargetReport& report, bool open) {
  const std::vector<InputKind> kinds = input_kinds(report.target->domain);
  int64_t reached = 0;
  int64_t missed = 0;
  for (const InputKind& kind : kinds) {
    const bool seen = cases_of_kind(report.tally, kind) > 0;
    if (kind.axis.empty() && (seen || kind.taken)) ++(seen ? reached : missed);
  }
  return fmt::format(
      "<details{}><summary><b>{}</b> <span class=\"soft\">{} of {} reached</span></summary>\n"
      "<div class=\"body\"><p class=\"note\">Counts are of judged cases. What the target&#39;s "
      "declaration does not take was not tested.</p><dl>\n{}{}</dl></div></details>\n",
      open ? " open" : "", markup_text(report.target->label), reached,
      counted(reached + missed, "condition"), conditions_html(report.tally, kinds),
      sizes_html(report.tally, kinds));
}

}  // namespace kernfuzz
