// The parts of the HTML page. Each is markup, or empty if there is nothing to show.
#pragma once

#include "cli/report/document.hpp"

namespace kernfuzz {

std::string table_html(const Table& table);
/// Which elements the case's masks leave out.
std::string mask_html(const Case& c);
/// Runs the case, and draws the symptom's error over the bound; and perhaps the worst values.
std::string errors_html(Job& job, const Target& target, const Case& c, const Symptom& symptom,
                        bool with_values);
/// The kinds of input that were and were not reached.
std::string reach_html(const TargetReport& report, bool open);

}  // namespace kernfuzz
