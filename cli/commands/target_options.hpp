// How commands name targets, and say how to build them.
#pragma once

#include "cli/commands/command_line.hpp"
#include "fuzz/campaign/catalog.hpp"

namespace kernfuzz {

inline constexpr const char* kTargetHelp =
    "A built-in name, a glob such as 'torch.*', or FILE[:name] with a .py, .cu, .cpp, .c or .so "
    "file";

struct TargetOptions {
  Names flag_lists;  ///< Each `--cxxflags`, as typed.
  Names redeclared;  ///< Each `--declare`.
  BuildOptions build;
  PythonOptions python;
  int64_t sample_above = kSampleAbove;
};

void add_device_option(Command& command, const std::string& name, const std::string& help,
                       std::string& device);
void add_arch_option(Command& command, const std::string& help, std::string& arch);
void add_target_options(Command& command, TargetOptions& options);
void add_sample_option(Command& command, TargetOptions& options);
/// The root of the installation or build tree that this program is in.
Path own_prefix();
/// With the flags of each `--cxxflags`.
BuildOptions build_options_of(const TargetOptions& options);
Catalog catalog_for(const TargetOptions& options);
/// Throws InputError unless the pattern names exactly one target.
Target one_target(const Catalog& catalog, const std::string& pattern, Job& job);

}  // namespace kernfuzz
