// Running a worker under NVIDIA's compute-sanitizer.
#pragma once

#include "core/cases/outputs.hpp"
#include "core/runner/process.hpp"

namespace kernfuzz {

/// What goes before a worker's command. Throws TargetError if there is no compute-sanitizer.
Names sanitizer_command(const std::string& tool);

/// Lets the process end, since the tool's verdict is its exit status. Returns what the tool found,
/// if anything. Throws TargetError if the tool itself failed.
std::optional<CallFault> sanitizer_verdict(Process& process, const std::string& tool,
                                           Seconds timeout);

}  // namespace kernfuzz
