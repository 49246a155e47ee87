// The commands. Each returns its exit code, or throws InputError for exit code 2 and TargetError
// for 3.
#pragma once

#include <optional>

#include "cli/commands/command_line.hpp"

namespace kernfuzz {

inline constexpr int kExitClean = 0;
inline constexpr int kExitFindings = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitCouldNotTest = 3;

void add_targets_command(Command& program);
void add_ops_command(Command& program);
void add_fuzz_command(Command& program);
void add_replay_command(Command& program);
void add_minimize_command(Command& program);
void add_verify_command(Command& program);
void add_emulate_command(Command& program);
void add_capture_command(Command& program);
void add_nightly_command(Command& program);
void add_show_command(Command& program);
void add_export_command(Command& program);
void add_corpus_command(Command& program);
void add_new_command(Command& program);

// Options that several commands have. Each sets its default.
void add_timeout_option(Command& command, Seconds& timeout);
void add_seed_option(Command& command, uint64_t& seed);
void add_jobs_option(Command& command, int& jobs);
void add_verbose_option(Command& command, bool& verbose);

/// From now on, SIGINT and SIGTERM end the program at once, with exit code 3.
void exit_on_interrupts();
/// From now on, SIGINT and SIGTERM ask the command to wind up. A second one ends the program.
void catch_interrupts();
/// When the first of those came, if one has.
std::optional<Clock::time_point> interrupted_at();

}  // namespace kernfuzz
