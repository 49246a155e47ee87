#include "cli/report/minimized.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/report/target_summary.hpp"
#include "core/base/words.hpp"
#include "fuzz/minimize/real_values.hpp"

namespace kernfuzz {
namespace {

Json empty_rows_json(const SavedCall& call) {
  Json rows = Json::array();
  for (const EmptyRun& run : call.empty_runs) {
    rows.push_back({{"batch", run.matrix / call.structure.heads},
                    {"head", run.matrix % call.structure.heads},
                    {"queries", index_range(run.first, run.first + run.count)},
                    {"token", kTokenNames[static_cast<size_t>(run.token)]},
                    {"emptied_by", run.emptied_by}});
  }
  return rows;
}

/// Whatever keeps "no failure" from being the whole story.
Names caveats_of(const Minimized& result, const Attempts& attempts) {
  Names lines = refusal_lines(result.report.tally, SIZE_MAX);
  const auto add = [&](int64_t count, std::string_view what) {
    if (count > 0) lines.push_back(fmt::format("{} {}", counted(count, "case"), what));
  };
  if (result.untried > 0)
    lines.push_back(fmt::format("there was no time for {} more", grouped(result.untried)));
  lines.insert(lines.end(), attempts.left_out.begin(), attempts.left_out.end());
  add(result.report.tally.ill_conditioned,
      "passed only as far as can be told: a wrong value would have passed too");
  add(result.spread,
      "passed only with zeros in place of the input's NaN or infinity. That spread to other "
      "results, as the target's masked_nan allows, so look for where it was made");
  add(result.unrelated, "failed, but would have without these masks too; `fuzz` will show why");
  for (const auto& [reason, count] : result.extreme)
    add(count, "failed, and did not count, as extreme input: " + reason);
  return lines;
}

void replace_each(std::string& text, const std::string& old, const std::string& fresh) {
  for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += fresh.size())
    text.replace(at, old.size(), fresh);
}

}  // namespace

Outcome outcome_of(const Minimized& result, const Attempts& attempts, bool interrupted) {
  // Unrelated ones were judged too, so the answer is still that this input is not the cause.
  Outcome outcome{.any_judged = result.passed() > 0 || result.unrelated > 0};
  for (const Finding& finding : result.report.findings)
    outcome.failures.push_back(finding.failure.detail);
  if (!outcome.failures.empty()) return outcome;
  outcome.notes = caveats_of(result, attempts);
  Names& untested = outcome.untested;
  if (!outcome.any_judged) {
    untested.push_back("not one case made from this input was judged on " +
                       result.report.target->label);
  } else if (result.parts_untested > 0) {
    untested.push_back(
        fmt::format("there is no verdict on {} of the {} that the input itself makes",
                    grouped(result.parts_untested), counted(attempts.faithful, "call")));
  }
  if (!attempts.all_run) untested.emplace_back("some of the saved values were in no call");
  if (interrupted && result.untried > 0) untested.emplace_back("the search was interrupted");
  return outcome;
}

std::string minimize_json(const Report& report, const SavedCall& call, const Minimized& result) {
  Json json = Json::parse(report_json(report));
  Json& reading = json["reading"] = Json::array();
  for (const auto& [label, text] : call.reading)
    reading.push_back({{"label", label}, {"text", text}});
  json["empty_rows"] = empty_rows_json(call);
  json["real_tensors"] = result.real_tensors;
  return json_file_text(json);
}

std::string no_failure_text(const Minimized& result, const Outcome& outcome) {
  std::string text = fmt::format("{}: {} passed {} made from this input\n",
                                 outcome.untested.empty() ? "no failure" : "incomplete",
                                 result.report.target->label, counted(result.passed(), "case"));
  for (const std::string& line : outcome.notes) text += "  " + line + "\n";
  return text;
}

std::string real_values_text(const Minimized& result, const Attempts& attempts, bool keep_input) {
  if (attempts.real_tensors.empty()) return "";
  if (keep_input) return "the case holds your own values, as --keep-input asks\n";
  if (result.real_tensors.empty())
    return "the case holds only round or made-up values in place of yours\n";
  const int64_t count =
      count_telling_values(result.report.findings.front().repro(), result.real_tensors);
  return fmt::format("the case holds {} from your real {}, as it did not fail with made-up ones\n",
                     counted(count, "value"), listed(result.real_tensors));
}

std::string source_note(const std::string& case_path, const SavedCall& call,
                        const Minimized& result, bool keep_input) {
  std::string note = case_path;
  for (const auto& [label, text] : call.reading) {
    if (label != "empty") note += fmt::format("{}{}: {}", note.empty() ? "" : "\n", label, text);
  }
  Names paths = keep_input ? Names{} : call.paths;
  if (!keep_input && !case_path.empty()) paths.push_back(case_path);
  // One path may end with another.
  std::ranges::sort(paths, std::greater(), &std::string::size);
  for (const std::string& path : paths) replace_each(note, path, Path(path).filename());
  if (!result.real_tensors.empty())
    note +=
        fmt::format("\nThe values of {} come from the real input.", listed(result.real_tensors));
  const std::string& own = result.report.findings.front().smallest.note;
  return fmt::format("Minimized from {}{}{}{}{}", result.origin,
                     result.origin.empty() ? "" : " of\n", note, own.empty() ? "" : "\n", own);
}

}  // namespace kernfuzz
