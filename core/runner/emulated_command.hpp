// Runs a command, and all that it starts, with the emulator in place of the GPU.
#pragma once

#include <set>

#include "core/base/files.hpp"
#include "core/cases/outputs.hpp"
#include "core/runner/call_clock.hpp"

namespace kernfuzz {

/// What the emulator saw in all the command's processes. Each thing is here once.
struct EmulatedRun {
  std::string arch;
  int command_exit_code = 0;  ///< As a shell gives it: 128 and the number, for a signal.
  std::vector<CallFault> faults;
  std::vector<CallFault> notes;  ///< Faults that made no difference, or none that could be shown.
  Names unsupported;
  std::set<std::string> kernels;  ///< The symbols of those that were launched.
  Names on_host;

  int exit_code() const;
};

/// `prefix` is the root of the installation. Throws InputError if the command cannot be started.
EmulatedRun run_emulated(const Names& command, const Path& prefix, const std::string& arch,
                         Seconds timeout);

}  // namespace kernfuzz
