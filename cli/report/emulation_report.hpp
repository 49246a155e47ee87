// What `kernfuzz emulate` says when its command has ended.
#pragma once

#include "core/runner/emulated_command.hpp"

namespace kernfuzz {

/// For stderr. The last one sums the run up.
Names emulation_lines(const EmulatedRun& run);
std::string emulation_json(const EmulatedRun& run);

}  // namespace kernfuzz
