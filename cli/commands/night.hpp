// The steps of `kernfuzz nightly`, their reports, and the night's verdict.
#pragma once

#include "core/base/files.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

struct NightStep {
  std::string name;  ///< Its reports are NAME.json and so on, if it has any.
  int exit_code = 0;
  int64_t judged = 0;
  bool is_allowed = false;      ///< It was incomplete, and exited with 0 all the same.
  bool ran_to_the_end = false;  ///< It wrote a report, with no error in it.
  std::string remark;  ///< If not empty, the summary shows this, and the step decides nothing.
  bool was_owed_cases =
      false;  ///< With a remark: it judged nothing, which other steps must make up for.

  bool judged_nothing() const { return exit_code == 3 && ran_to_the_end && judged == 0; }
};

struct Night {
  Path folder;
  bool allow_incomplete = false;
  bool interrupted = false;
  std::vector<NightStep> steps;

  /// A finding counts for more than a step that could not run.
  int exit_code() const;
  /// "green", "red", "incomplete" and so on.
  std::string verdict() const;
};

/// Removes an earlier night's reports, and says in the summary that this one has no result: so
/// `state`. Throws InputError if a report would overwrite `known`, or any case or known list.
void clear_night(const Path& folder, const Path& known, std::string_view state);
/// The options with which a step writes its reports.
Names report_options(const Night& night, const std::string& step);
/// What a step that has ended says in its JSON report.
NightStep read_step(const Night& night, const std::string& name, int exit_code);
/// Removes those with these extensions.
void remove_reports(const Night& night, const std::string& step, const Names& extensions);
/// Writes summary.md and findings.sarif. `settings` is a sentence on how the night was run.
void write_night(const Night& night, const std::string& settings);

}  // namespace kernfuzz
