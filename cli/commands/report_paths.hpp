// Keeps a report from replacing any other file of its command.
#pragma once

#include <optional>
#include <string>

#include "cli/commands/target_options.hpp"

namespace kernfuzz {

/// What a command reads or writes, apart from its reports. Empty words are ignored.
struct CommandFiles {
  Names named;  ///< As typed, so each may be `[NAME=]FILE[:name]`, or no file at all.
  Names cases;  ///< Case files, folders of them and known lists, all of which may name more files.
};

/// The files that name and build these targets.
CommandFiles files_of(const Names& targets, const TargetOptions& options);

/// However each is spelt or linked, and whether or not it exists yet.
bool is_same_path(const Path& a, const Path& b);
/// False for a pipe, a device, and a name such as /dev/stdout: those take one write, at the end.
bool can_be_rewritten(const Path& path);
/// Whether it is a file that can be rewritten, and holds a report of this program.
bool holds_a_report(const Path& path);
bool holds_a_case_or_list(const Path& path);

/// The one of `files`, or of the files that they name, that a write to `path` would replace.
std::optional<Path> file_replaced_by(const Path& path, const CommandFiles& files);
/// Whether it exists, and is named as source code, a library or tensors are.
bool holds_code_or_tensors(const Path& path);

/// Throws InputError if a report could not be written there, or would replace one of `files`, or
/// any case, known list, tensor file or source code. An empty path is fine.
void check_report_path(const std::string& option, const std::string& path,
                       const CommandFiles& files);

}  // namespace kernfuzz
