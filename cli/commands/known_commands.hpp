// The subcommands of `corpus` that change a known list.
#pragma once

#include "cli/commands/command_line.hpp"

namespace kernfuzz {

void add_known_commands(Command& corpus);

}  // namespace kernfuzz
