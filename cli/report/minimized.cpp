#include "cli/report/minimized.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cases/words.hpp"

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

}  // namespace

std::string minimize_json(const Report& report, const SavedCall& call) {
  Json json = Json::parse(report_json(report));
  Json& reading = json["reading"] = Json::array();
  for (const auto& [label, text] : call.reading)
    reading.push_back({{"label", label}, {"text", text}});
  json["empty_rows"] = empty_rows_json(call);
  return json_file_text(json);
}

std::string no_failure_text(const Minimized& result, const Attempts& attempts) {
  std::string text;
  if (result.passed() > 0) {
    text += fmt::format("no failure: {} passed {} made from this input\n",
                        result.report.target->label, counted(result.passed(), "case"));
  }
  for (const auto& [reason, count] : result.report.tally.refusals)
    text += fmt::format("  refused {}: {}\n", grouped(count), reason);
  if (result.untried > 0)
    text += fmt::format("  there was no time for {} more\n", grouped(result.untried));
  if (!attempts.left_out.empty()) text += "  " + attempts.left_out + "\n";
  if (result.unrelated > 0) {
    text +=
        fmt::format("  {} failed, but would have without these masks too; `fuzz` will show why\n",
                    counted(result.unrelated, "other case"));
  }
  for (const auto& [reason, count] : result.extreme) {
    text += fmt::format("  {} failed, and did not count, as extreme input: {}\n",
                        counted(count, "case"), reason);
  }
  return text;
}

}  // namespace kernfuzz
