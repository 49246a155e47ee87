#include <nlohmann/json.hpp>

#include "cli/report/document.hpp"

namespace kernfuzz {
namespace {

Json findings_json(std::initializer_list<std::pair<const TargetReport*, const char*>> reports) {
  Json list = Json::array();
  for (const auto& [report, status] : reports) {
    for (const Finding& finding : report->findings) {
      list.push_back(finding_json(*report->target, finding));
      list.back()["status"] = status;
    }
  }
  return list;
}

double share(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

void add_accuracy_json(const Accuracy& accuracy, Json& json) {
  Json list = Json::array();
  int64_t outputs = 0;
  int64_t identical = 0;
  for (const OutputAccuracy& own : accuracy) {
    const auto shares = [&](const ErrorShares& sums) {
      return Json{{"mean_share", own.mean(sums.size)},
                  {"worst_share", sums.worst},
                  {"bias", own.mean(sums.bias)},
                  {"outward_bias", own.mean(sums.outward)}};
    };
    list.push_back({{"output", own.output},
                    {"cases", own.cases},
                    {"bit_identical", share(own.identical_cases, own.cases)},
                    {"bit_identical_elements", share(own.identical_elements, own.elements)},
                    {"before", shares(own.before)},
                    {"after", shares(own.after)}});
    outputs += own.cases;
    identical += own.identical_cases;
  }
  json["bit_identical"] = outputs > 0 ? Json(share(identical, outputs)) : Json();
  json["accuracy"] = list;
}

Json speed_json(const Comparison& comparison) {
  Json list = Json::array();
  for (const Timing& timing : comparison.speed.timings) {
    const char* change = timing.median > 1 ? "slower" : "faster";
    list.push_back({{"shape", timing.name},
                    {"before_seconds", timing.before_seconds},
                    {"after_seconds", timing.after_seconds},
                    {"ratio", timing.median},
                    {"interval", {timing.low, timing.high}},
                    {"rounds", timing.rounds},
                    {"change", timing.measurable() ? change : "none"},
                    {"too_slow", comparison.too_slow(timing)}});
  }
  return list;
}

Json work_json(const SpeedReport& speed) {
  const auto counts = [](const EmulatedWork& work) {
    return Json{{"warp_instructions", work.instructions},
                {"global_accesses", work.global_accesses},
                {"shared_accesses", work.shared_accesses},
                {"launches", work.launches}};
  };
  Json list = Json::array();
  for (const WorkCounts& own : speed.counts)
    list.push_back(
        {{"shape", own.name}, {"before", counts(own.before)}, {"after", counts(own.after)}});
  return list;
}

}  // namespace

std::string comparison_json(const Comparison& c, const Outcome& outcome) {
  Json json{{"verdict", verdict_of(outcome)},
            {"before", c.before_name},
            {"after", c.after_name},
            {"before_device", name_of(c.fixed.target->device.kind)},
            {"after_device", name_of(c.regressed.target->device.kind)},
            {"cases", c.cases()},
            {"generated", c.generated},
            {"probes", c.probes},
            {"guided", c.guided},
            {"seconds", c.seconds},
            {"seed", c.seed},
            {"interrupted", c.interrupted},
            {"findings", findings_json({{&c.regressed, "new"}, {&c.surviving, "survives"}})},
            {"newly_refused", findings_json({{&c.refused, "refused"}})},
            {"shared", findings_json({{&c.shared, "shared"}})},
            {"fixed", findings_json({{&c.fixed, "fixed"}})},
            {"unrepeated", c.unrepeated},
            {"unexamined", c.unexamined},
            {"loosened", c.loosened},
            {"saved", Json::array()}};
  for (const ReplayedCase& saved : c.saved) {
    json["saved"].push_back({{"case", saved.path.string()},
                             {"change", name_of(saved.change)},
                             {"fixes", saved.claimed}});
  }
  for (size_t i = 0; i < c.changes.size(); ++i)
    json["changes"][std::string(kCaseChangeNames[i])] = c.changes[i];
  const std::string& arch = c.regressed.target->device.arch;
  json["architectures"] = arch.empty() ? Names{} : Names{arch};
  add_accuracy_json(c.accuracy, json);
  json["speed"] = speed_json(c);
  json["emulated_work"] = work_json(c.speed);
  json["not_timed"] = c.speed.left_out;
  if (c.fixed.target->emulated()) json["before_on_host"] = c.fixed.target->log->on_host();
  json["targets"] = Json::array({target_json(c.regressed)});
  return json_file_text(json);
}

}  // namespace kernfuzz
