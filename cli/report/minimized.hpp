// What `minimize` reports beyond a finding.
#pragma once

#include <string>

#include "cli/report.hpp"
#include "minimize/minimize.hpp"

namespace kernfuzz {

/// `report_json`, with how the input was read and its empty rows.
std::string minimize_json(const Report& report, const SavedCall& call);
/// What became of the attempts, when none gave a finding.
std::string no_failure_text(const Minimized& result, const Attempts& attempts);

}  // namespace kernfuzz
