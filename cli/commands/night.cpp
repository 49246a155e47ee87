#include "cli/commands/night.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <regex>

#include "cli/commands/commands.hpp"
#include "cli/commands/report_paths.hpp"
#include "cli/report/document.hpp"
#include "cli/report/escape.hpp"

namespace kernfuzz {
namespace {

constexpr std::array kNightResults{"green", "red", "bad usage or input", "incomplete"};

Path step_file(const Night& night, const std::string& step, std::string_view extension) {
  return night.folder / fmt::format("{}.{}", step, extension);
}

/// Null if the step did not get so far as to write it.
Json step_json(const Path& path) {
  return holds_a_report(path) ? Json::parse(read_bytes(path), nullptr, false) : Json();
}

std::string result_text(const NightStep& step) {
  if (!step.remark.empty()) return step.remark;
  if (step.is_allowed) return "incomplete (allowed)";
  return step.exit_code == kExitFindings ? "RED" : kNightResults.at(step.exit_code);
}

bool left_something_out(const Night& night) {
  return night.interrupted || std::ranges::any_of(night.steps, &NightStep::was_owed_cases);
}

/// One file, since a code host takes one run of a tool for each upload.
void join_sarif(const Night& night) {
  Json results = Json::array();
  for (const NightStep& step : night.steps) {
    const Json own = step_json(step_file(night, step.name, "sarif"));
    if (!own.is_object()) continue;
    for (const Json& result : own.at("runs").at(0).at("results")) {
      const auto is_same = [&](const Json& other) {
        return std::ranges::all_of(std::array{"ruleId", "level", "locations"},
                                   [&](const char* key) { return other[key] == result[key]; });
      };
      if (std::ranges::none_of(results, is_same)) results.push_back(result);
    }
    remove_reports(night, step.name, {"sarif"});
  }
  write_atomically(night.folder / "findings.sarif",
                   sarif_text(results, night.exit_code() <= kExitFindings));
}

}  // namespace

int Night::exit_code() const {
  int worst = kExitClean;
  int64_t judged = 0;
  for (const NightStep& step : steps) {
    judged += step.judged;
    if (step.remark.empty() && step.exit_code != kExitClean && worst != kExitFindings)
      worst = step.exit_code;
  }
  const bool may_leave_out = allow_incomplete && judged > 0;
  return worst == kExitClean && left_something_out(*this) && !may_leave_out ? kExitCouldNotTest
                                                                            : worst;
}

std::string Night::verdict() const {
  const bool is_whole =
      !left_something_out(*this) && std::ranges::none_of(steps, &NightStep::is_allowed);
  return exit_code() == kExitClean && !is_whole ? "incomplete (allowed)"
                                                : kNightResults.at(exit_code());
}

void clear_night(const Path& folder, const Path& known, std::string_view state) {
  const std::regex own(
      R"(summary\.md|findings\.sarif|(replay-\d+|random|guided)\.(json|xml|md|html|sarif))");
  std::error_code error;
  std::vector<Path> kept;
  for (const Path& file : std::filesystem::directory_iterator(folder, error)) {
    if (!std::regex_match(file.filename().string(), own)) continue;
    if (is_same_path(file, known) || holds_a_case_or_list(file)) {
      kept.push_back(file);
    } else {
      std::filesystem::remove(file, error);
    }
  }
  if (is_directory(folder, error) && !contains(kept, folder / "summary.md"))
    write_atomically(folder / "summary.md", fmt::format("# kernfuzz nightly: {}\n", state));
  if (!kept.empty())
    reject("--out", "a report would overwrite {}, which is a case or a known list",
           kept[0].string());
}

Names report_options(const Night& night, const std::string& step) {
  Names options;
  for (const auto& [option, extension] : {std::pair{"json", "json"},
                                          {"junit", "xml"},
                                          {"markdown", "md"},
                                          {"html", "html"},
                                          {"sarif", "sarif"}})
    options.push_back(fmt::format("--{}={}", option, step_file(night, step, extension).string()));
  return options;
}

NightStep read_step(const Night& night, const std::string& name, int exit_code) {
  NightStep step{name, std::min(exit_code, kExitCouldNotTest)};
  if (const Json report = step_json(step_file(night, name, "json")); report.is_object()) {
    step.judged = report.value("judged", int64_t{0});
    step.is_allowed = report.value("incomplete_allowed", false);
    step.ran_to_the_end = !report.contains("error") && !report.value("interrupted", false);
  }
  return step;
}

void remove_reports(const Night& night, const std::string& step, const Names& extensions) {
  std::error_code error;
  for (const std::string& extension : extensions)
    std::filesystem::remove(step_file(night, step, extension), error);
}

void write_night(const Night& night, const std::string& settings) {
  std::string text = fmt::format(
      "# kernfuzz nightly: {}\n\n{}{}.\n\n| Step | Result |\n|---|---|\n", night.verdict(),
      markdown_text(settings, false), night.interrupted ? "; interrupted" : "");
  for (const NightStep& step : night.steps)
    text += fmt::format("| {} | {} |\n", markdown_text(step.name, true), result_text(step));
  for (const NightStep& step : night.steps) {
    // Its error would fail a job that is allowed to pass. The other reports say what was left out.
    if (step.was_owed_cases && night.exit_code() == kExitClean)
      remove_reports(night, step.name, {"xml"});
    if (const Path own = step_file(night, step.name, "md"); holds_a_report(own))
      text += fmt::format("\n# {}\n\n{}", step.name, read_bytes(own));
  }
  join_sarif(night);
  write_atomically(night.folder / "summary.md", text);
}

}  // namespace kernfuzz
