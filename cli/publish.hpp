// Where the report of a command goes.
#pragma once

#include "cli/command_line.hpp"
#include "cli/report.hpp"

namespace kernfuzz {

struct Comparison;

/// Empty for a format that is not wanted.
struct ReportFiles {
  std::string json;
  std::string junit;
  std::string markdown;
  std::string html;
};

void add_report_options(Command& command, ReportFiles& files);
/// Throws InputError if one could not be written.
void check_report_files(const ReportFiles& files);
/// Writes the files, and prints the report.
void publish(const Report& report, const ReportFiles& files);
void publish(const Comparison& comparison, const ReportFiles& files);

}  // namespace kernfuzz
