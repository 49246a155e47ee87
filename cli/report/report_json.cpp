#include <nlohmann/json.hpp>

#include "cli/report/report.hpp"
#include "core/base/log_text.hpp"

namespace kernfuzz {

Json finding_json(const Target& target, const Finding& finding) {
  Json needs = Json::array();
  for (const Need& need : finding.analysis.needs) needs.push_back(need_id(need));
  Json also = Json::array();
  for (const Symptom& symptom : std::span(finding.symptoms).subspan(1)) {
    also.push_back({{"check", name_of(symptom.check)}, {"output", symptom.output}});
    if (!symptom.place.empty()) also.back()["at"] = symptom.place;
  }
  Json explanation = Json::array();
  for (const auto& [label, text] : finding.explanation.remarks)
    explanation.push_back({{"label", label}, {"text", text}});
  Json json{{"target", target.label},
            {"check", name_of(finding.failure.symptom.check)},
            {"output", finding.failure.symptom.output},
            {"case", finding.path.string()},
            {"known", finding.known.has_value()},
            {"detail", finding.failure.detail},
            {"needs", needs},
            {"not", finding.analysis.irrelevant},
            {"also", also},
            {"input", finding.extreme.empty() ? "ordinary" : "extreme"},
            {"failures", std::max<int64_t>(finding.failures, 1)},
            {"first_case", finding.first_case},
            {"flaky", finding.flaky},
            {"explanation", explanation},
            {"cause", finding.explanation.cause},
            {"device", name_of(target.device.kind)}};
  for (const Finding& other : finding.related)
    json["related"].push_back(finding_json(target, other));
  if (finding.failure.site) json["site"] = site_json(*finding.failure.site);
  if (!target.device.arch.empty()) json["arch"] = target.device.arch;
  if (target.emulated()) json["needs_fusing"] = finding.explanation.needs_fusing;
  if (finding.found_at > 0) json["seconds"] = finding.found_at;
  if (finding.has_grown()) json["grown"] = finding.growth;
  if (const auto property = finding.failure.symptom.during) json["during"] = name_of(*property);
  if (finding.known) json["reason"] = *finding.known;
  if (finding.runs > 0) json.update({{"runs", finding.runs}, {"failed_runs", finding.failed_runs}});
  return json;
}

Json target_json(const TargetReport& report) {
  const Tally& tally = report.tally;
  Json json{{"target", report.target->label},
            {"cases", tally.cases()},
            {"judged", tally.judged},
            {"failed", tally.failed},
            {"refused", tally.refused},
            {"ill_conditioned", tally.ill_conditioned},
            {"not_taken", tally.not_taken},
            {"over_limit", tally.over_limit},
            {"unexamined", tally.unexamined},
            {"elements", tally.elements},
            {"ill_conditioned_elements", tally.ill_conditioned_elements},
            {"sampled", tally.sampled},
            {"sampled_elements", tally.sampled_elements},
            {"skipped_elements", tally.skipped_elements},
            {"worst_passing_share", tally.worst_passing_share},
            {"refusals", tally.refusals},
            {"device", name_of(report.target->device.kind)},
            {"versions", versions_of(*report.target)}};
  if (!report.avoided.empty()) json["avoided"] = report.avoided;
  for (const Threshold& threshold : report.thresholds)
    json["thresholds"].push_back({{"axis", threshold.axis}, {"from", threshold.from}});
  if (report.target->emulated()) json["lines"] = Json::array();
  if (report.target->emulated()) json["never_launched"] = report.target->log->never_launched();
  if (report.target->emulated()) json["harmless_races"] = Json::array();
  for (const HarmlessRace& race : report.target->log->harmless_races()) {
    json["harmless_races"].push_back(
        {{"variable", race.variable}, {"detail", race.detail}, {"site", site_json(race.site)}});
  }
  for (const auto& [file, lines] : report.target->log->lines())
    json["lines"].push_back(
        {{"file", file}, {"code", lines.code.size()}, {"unreached", lines.unreached()}});
  if (const CompileLog& compiled = *report.target->compiled; compiled.count() > 0) {
    json["specialisations"] = compiled.count();
    json["distinct_shapes"] = report.tally.shapes.size();
    json["compile_seconds"] = compiled.seconds();
  }
  if (report.target->emulated()) {
    json["kernels_emulated"] = report.target->log->launched_count();
    json["on_host"] = report.target->log->on_host();
    json["substituted"] = tally.substituted;
  }
  if (tally.reached) json["reached"] = *tally.reached;
  return json;
}

std::string json_file_text(const Json& json) {
  std::string text = json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  if (without_commands(text) == text) return text;
  // It may be printed in a CI job. A "#" is always within a string, where this means the same.
  for (size_t at = 0; (at = text.find('#', at)) != std::string::npos;)
    text.replace(at, 1, "\\u0023");
  return text;
}

std::string with_outcome(const std::string& json, const Outcome& outcome) {
  Json whole = Json::parse(json);
  whole.update({{"outcome", name_of(outcome.status())},
                {"incomplete_allowed", outcome.is_allowed()},
                {"reasons", outcome.failures},
                {"untested", outcome.untested},
                {"notes", outcome.notes}});
  return json_file_text(whole);
}

std::string report_json(const Report& report) {
  Json json{{"cases", report.cases()},
            {"judged", report.total(&Tally::judged)},
            {"refused", report.total(&Tally::refused)},
            {"ill_conditioned", report.total(&Tally::ill_conditioned)},
            {"seconds", report.seconds},
            {"interrupted", report.interrupted}};
  if (!report.error.empty()) json["error"] = report.error;
  if (report.seed) json["seed"] = *report.seed;
  for (const char* list : {"findings", "fixed", "targets"}) json[list] = Json::array();
  for (const auto& [target, finding] : report.findings())
    json["findings"].push_back(finding_json(*target, *finding));
  for (const TargetReport& target : report.targets) {
    json["targets"].push_back(target_json(target));
    for (const FixedFinding& fixed : target.fixed) {
      json["fixed"].push_back({{"target", target.target->label},
                               {"check", name_of(fixed.symptom.check)},
                               {"output", fixed.symptom.output},
                               {"case", fixed.path.string()},
                               {"reason", fixed.reason}});
    }
  }
  return json_file_text(json);
}

}  // namespace kernfuzz
