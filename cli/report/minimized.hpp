// What `minimize` reports beyond a finding.
#pragma once

#include <string>

#include "cli/report/report.hpp"
#include "fuzz/minimize/minimize.hpp"

namespace kernfuzz {

/// It has failed if there is a finding, and is incomplete if part of the input got no verdict.
Outcome outcome_of(const Minimized& result, const Attempts& attempts, bool interrupted);

/// `report_json`, with how the input was read and its empty rows.
std::string minimize_json(const Report& report, const SavedCall& call, const Minimized& result);
/// What became of the attempts, when none gave a finding.
std::string no_failure_text(const Minimized& result, const Outcome& outcome);
/// What the saved case holds of the user's own values; empty if none were given.
std::string real_values_text(const Minimized& result, const Attempts& attempts, bool keep_input);
/// The note of the saved case. Unless `keep_input`, it names files without their folders.
std::string source_note(const std::string& case_path, const SavedCall& call,
                        const Minimized& result, bool keep_input);

}  // namespace kernfuzz
