#include <nlohmann/json.hpp>

#include "cases/json_reader.hpp"
#include "cli/report.hpp"

namespace kernfuzz {
namespace {

Json finding_json(const Target& target, const Finding& finding) {
  Json needs = Json::array();
  for (const Need& need : finding.analysis.needs) needs.push_back(need_id(need));
  Json also = Json::array();
  for (const Symptom& symptom : std::span(finding.symptoms).subspan(1)) {
    also.push_back({{"check", symptom.check}, {"output", symptom.output}});
  }
  return {{"target", target.label},
          {"check", finding.failure.symptom.check},
          {"output", finding.failure.symptom.output},
          {"case", finding.path.string()},
          {"known", finding.known.has_value()},
          {"detail", finding.failure.detail},
          {"needs", needs},
          {"also", also},
          {"input", finding.extreme.empty() ? "ordinary" : "extreme"},
          {"failures", std::max<int64_t>(finding.failures, 1)},
          {"first_case", finding.first_case},
          {"flaky", finding.flaky}};
}

Json target_json(const TargetReport& report) {
  const Tally& tally = report.tally;
  return {{"target", report.target->label},
          {"cases", tally.cases()},
          {"judged", tally.judged},
          {"failed", tally.failed},
          {"refused", tally.refused},
          {"ill_conditioned", tally.ill_conditioned},
          {"unexamined", tally.unexamined},
          {"elements", tally.elements},
          {"ill_conditioned_elements", tally.ill_conditioned_elements},
          {"worst_passing_share", tally.worst_passing_share},
          {"refusals", tally.refusals}};
}

}  // namespace

std::string report_json(const Report& report) {
  Json json{{"cases", report.total(&Tally::judged) + report.total(&Tally::refused) +
                          report.total(&Tally::ill_conditioned)},
            {"judged", report.total(&Tally::judged)},
            {"refused", report.total(&Tally::refused)},
            {"ill_conditioned", report.total(&Tally::ill_conditioned)},
            {"seconds", report.seconds},
            {"interrupted", report.interrupted}};
  if (report.seed) json["seed"] = *report.seed;
  json["findings"] = json["targets"] = Json::array();
  for (const auto& [target, finding] : report.findings())
    json["findings"].push_back(finding_json(*target, *finding));
  for (const TargetReport& target : report.targets) json["targets"].push_back(target_json(target));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace kernfuzz
