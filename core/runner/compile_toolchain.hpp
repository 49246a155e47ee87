// The commands of one build.
#pragma once

#include "core/runner/compile.hpp"
#include "core/runner/run_program.hpp"

namespace kernfuzz {

struct Toolchain {
  bool is_nvcc = false;
  Names command;
  Names environment;  ///< Settings, as for `run_program`.
  Names for_cpp;
  Names for_c;
  Names for_linking;  ///< With these, the linker prints each file that it reads.

  /// Throws TargetError if the compiler cannot be started.
  ProgramResult run(const Names& arguments, Capture capture) const;
  /// Returns what it printed. Throws TargetError, which names `source`, if it fails.
  std::string build(const Names& arguments, const Path& source, Capture capture) const;
};

/// Throws InputError and TargetError.
Toolchain toolchain_for(const Path& source, const BuildOptions& options);

}  // namespace kernfuzz
