#include "cli/commands/publish.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands/commands.hpp"
#include "cli/report/several_comparisons.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"

namespace kernfuzz {
namespace {

struct ReportFormat {
  const char* option;
  const char* help;
  std::string (*render)(const Document&);  ///< Null for JSON, which is not made from a document.
};

constexpr std::array<ReportFormat, 5> kReportFormats{
    {{"--json", "Also write the result to this file", nullptr},
     {"--junit", "... as JUnit XML, for a CI server", document_junit},
     {"--markdown", "... as Markdown, for a pull request", document_markdown},
     {"--sarif", "... as SARIF, which has the findings with a source line", document_sarif},
     {"--html", "... as one self-contained web page", document_html}}};

}  // namespace

struct Reports::Rendering {
  Document document;
  std::string json;        ///< Without the outcome.
  std::string postscript;  ///< For the terminal alone.

  /// Returns why it could not, if so. An older report is then removed.
  std::string write(const ReportFormat& format, const std::string& path) const {
    try {
      write_atomically(path, format.render != nullptr ? format.render(document)
                                                      : with_outcome(json, document.outcome));
      return "";
    } catch (const std::exception& failure) {
      if (std::error_code error; holds_a_report(path)) std::filesystem::remove(path, error);
      return failure.what();
    }
  }
};

void Reports::add_options(Command& command) {
  for (size_t i = 0; i < paths_.size(); ++i)
    command.early_text(kReportFormats[i].option, "FILE", kReportFormats[i].help, paths_[i]);
  command.flag("--allow-incomplete",
               "Exit with 0 and not 3 if some cases were judged; reports still say what was not",
               allow_incomplete_);
  add_verbose_option(command, verbose_);
  // The paths may not have been checked yet, but a report is never an input.
  command.on_error([this](const std::string& reason) {
    if (!published_) write_unfinished(reason, true);
  });
}

bool Reports::writes(const Path& path) const {
  std::error_code error;
  return std::ranges::any_of(paths_, [&](const std::string& own) {
    return std::filesystem::equivalent(own, path, error);
  });
}

void Reports::begin(const CommandFiles& files) const {
  for (size_t i = 0; i < paths_.size(); ++i) {
    check_report_path(kReportFormats[i].option, paths_[i], files);
    for (size_t j = 0; j < i; ++j) {
      if (!can_be_rewritten(paths_[i]) || !is_same_path(paths_[i], paths_[j])) continue;
      reject(paths_[i], "{} and {} cannot both write it", kReportFormats[j].option,
             kReportFormats[i].option);
    }
  }
  write_unfinished("the run did not finish: it was interrupted or killed, or is still going",
                   false);
  exit_on_interrupts();
}

// A full disk does not keep the run from starting.
void Reports::write_unfinished(const std::string& reason, bool only_over_reports) const {
  const Outcome outcome{.untested = {reason}};
  Json json = Json::parse(report_json({.error = reason}));
  if (command_ == "verify") json["verdict"] = verdict_of(outcome);
  const Rendering rendering{document_of(command_, outcome), json_file_text(json)};
  for (size_t i = 0; i < paths_.size(); ++i) {
    if (only_over_reports ? holds_a_report(paths_[i]) : can_be_rewritten(paths_[i]))
      rendering.write(kReportFormats[i], paths_[i]);
  }
}

int Reports::publish(const std::function<Rendering(const Outcome&)>& render,
                     Outcome outcome) const {
  outcome.allow_incomplete = allow_incomplete_;
  Rendering rendering = render(outcome);
  rendering.document.is_verbose = verbose_;
  published_ = true;
  // The files first: printing ends the program if stdout is a pipe that has closed.
  std::string failure;
  for (size_t i = 0; i < paths_.size(); ++i) {
    const std::string cause =
        paths_[i].empty() ? "" : rendering.write(kReportFormats[i], paths_[i]);
    if (failure.empty()) failure = cause;
  }
  print(document_text(rendering.document) + rendering.postscript);
  if (failure.empty()) failure = stdout_failure();
  if (failure.empty()) {
    if (outcome.exit_code() == kExitCouldNotTest) {
      for (const std::string& reason : outcome.untested) complain(reason);
    }
    return outcome.exit_code();
  }
  // The exit code will not be 0, so the reports that could be written must not say so.
  outcome.untested.push_back(failure);
  outcome.allow_incomplete = false;
  const Rendering amended = render(outcome);
  for (size_t i = 0; i < paths_.size(); ++i) {
    if (holds_a_report(paths_[i])) amended.write(kReportFormats[i], paths_[i]);
  }
  throw InputError(failure);
}

int Reports::publish(const Report& report, Outcome outcome, const std::string& postscript) const {
  const auto render = [&](const Outcome& shown) {
    return Rendering{document_of(report, shown), report_json(report), postscript};
  };
  return publish(render, std::move(outcome));
}

int Reports::publish(const Comparison& comparison, Outcome outcome) const {
  const auto render = [&](const Outcome& shown) {
    return Rendering{document_of(comparison, shown), comparison_json(comparison, shown)};
  };
  return publish(render, std::move(outcome));
}

int Reports::publish(std::span<const Compared> all, Outcome outcome) const {
  const auto render = [&](const Outcome& shown) {
    return Rendering{document_of(all, shown), comparisons_json(all, shown)};
  };
  return publish(render, std::move(outcome));
}

}  // namespace kernfuzz
