// The options that narrow what `fuzz` generates.
#pragma once

#include "cli/commands/command_line.hpp"
#include "fuzz/campaign/target.hpp"
#include "properties/declare/aim.hpp"

namespace kernfuzz {

/// As they were typed.
struct AimOptions {
  Names dtypes;
  Names sizes;
  Names shapes;
  std::string shapes_file;
  Names with;
  Names without;
};

void add_shapes_option(Command& command, std::string& file);
void add_aim_options(Command& command, AimOptions& options);
/// Throws InputError.
Aim parse_aim(const AimOptions& options);

/// Of the inputs of a case, if `jobs` cases are to fit in this machine's memory.
double most_elements(int jobs);

/// The `aimed_domains` of each target. One that the aim leaves no case is reported and taken out;
/// if that is all of them, or `jobs` cases would not fit in memory, it throws InputError.
std::vector<std::vector<Domain>> aim_targets(std::vector<Target>& targets, const Aim& aim,
                                             int jobs);

}  // namespace kernfuzz
