// The one result of a command. The exit code and every report show it, and none works it out again.
#pragma once

#include <span>

#include "fuzz/campaign/tally.hpp"
#include "fuzz/findings/known_list.hpp"

namespace kernfuzz {

/// A pass promises that all that was asked for was tested, and that all that went wrong is
/// accounted for.
struct Outcome {
  enum class Status : uint8_t { passed, failed, incomplete };

  Names failures;  ///< What went wrong, and is not accounted for.
  Names untested;  ///< What was asked for, and not tested.
  Names notes;     ///< Every report shows these, and they decide nothing.
  bool any_judged = false;
  bool allow_incomplete = false;  ///< The user's choice.

  Status status() const;
  /// Whether it is incomplete, and the user lets that pass.
  bool is_allowed() const;
  /// 0, 1 or 3.
  int exit_code() const;
};

/// "passed", "failed" or "incomplete".
std::string_view name_of(Outcome::Status status);

/// The reasons for which too few of a target's cases were judged: none at all, under a
/// quarter, or none of some dtype or pass.
Names gaps_of(const TargetReport& report);
void add_gaps(const TargetReport& report, Outcome& outcome);
/// For a target whose cases were generated from `asked`: adds each dtype or pass that had no real
/// try. It is untested if the time ran out, and only a note if the user asked for so few cases.
void add_untried(const TargetReport& report, const Domain& asked, bool out_of_time,
                 Outcome& outcome);
/// Adds the report's own `untested` and `notes`, and notes on what the machine kept from it.
void add_remarks(const TargetReport& report, Outcome& outcome);
/// Adds a note if entries of the list name none of the targets.
void add_unused_entries(const KnownList& known, std::span<const Target> targets, Outcome& outcome);

}  // namespace kernfuzz
