// Runs a tool, such as a compiler or git, to its end.
#pragma once

#include <sys/types.h>

#include "core/cases/case.hpp"

namespace kernfuzz {

/// What is returned. The rest goes to stderr, unless the standard streams are `left_alone`.
enum class Capture : uint8_t { nothing, output, output_and_errors, left_alone };

struct ProgramResult {
  int status = 0;  ///< From `wait_for`.
  std::string output;
};

/// `settings` are as in `SpawnOptions`. Throws TargetError, which ends with `advice`, if the
/// program cannot be started.
ProgramResult run_program(const Names& command, const Names& settings, Capture capture,
                          std::string_view advice = "", void (*on_start)(pid_t) = nullptr);

/// Runs a user's command with our standard streams, and passes signals on to it. Returns its exit
/// code as a shell gives it. Throws InputError if it cannot be started.
int run_in_foreground(const Names& command, const Names& settings);
/// Whether this program was sent a signal to end while such a command ran.
bool was_signalled_in_foreground();

/// The lists, one after another.
Names concatenated(std::initializer_list<Names> lists);
/// The parts of `text` between the separators, without the empty ones.
Names split_at(std::string_view text, std::string_view separators);

}  // namespace kernfuzz
