// Where the report of a command goes.
#pragma once

#include <array>
#include <functional>
#include <span>

#include "cli/commands/command_line.hpp"
#include "cli/commands/report_paths.hpp"
#include "cli/report/report.hpp"

namespace kernfuzz {

struct Compared;
struct Comparison;

/// The report files of `fuzz`, `replay` or `verify`. From `begin` until `publish` they say that the
/// run is incomplete, so that no end of it, not even kill -9, leaves an earlier run's pass in them.
class Reports {
 public:
  explicit Reports(std::string command) : command_(std::move(command)) {}

  /// With `--allow-incomplete` and `--verbose`. If the command ends with an error, the reports then
  /// give it.
  void add_options(Command& command);
  bool has_html() const { return !paths_.back().empty(); }
  bool writes(const Path& path) const;

  /// Call it first. Throws InputError if a report could not be written, or would replace another
  /// file of the command.
  void begin(const CommandFiles& files) const;
  /// Each writes the files, prints the report, and returns the exit code. Throws InputError if a
  /// write fails.
  int publish(const Report& report, Outcome outcome, const std::string& postscript = "") const;
  int publish(const Comparison& comparison, Outcome outcome) const;
  int publish(std::span<const Compared> all, Outcome outcome) const;

 private:
  struct Rendering;

  void write_unfinished(const std::string& reason, bool only_over_reports) const;
  int publish(const std::function<Rendering(const Outcome&)>& render, Outcome outcome) const;

  std::string command_;
  std::array<std::string, 5> paths_;  ///< JSON, JUnit, Markdown, SARIF, HTML; empty if unwanted.
  bool verbose_ = false;
  bool allow_incomplete_ = false;
  mutable bool published_ = false;
};

}  // namespace kernfuzz
