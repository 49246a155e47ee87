// The user's compiler flags.
#pragma once

#include <functional>

#include "core/base/files.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

/// With each @FILE replaced by the flags in it. `locate` gives the file to read for a name. Throws
/// InputError.
Names expand_response_files(const Names& flags,
                            const std::function<std::string(const std::string&)>& locate = {});

/// Without those that only a linker takes.
Names flags_for_compiling(const Names& flags);

/// An object or a library, by its name.
bool is_binary_file(const Path& path);

/// The files that the words name, alone or as the value of an option: "-Wl,--version-script=a.map".
Names files_named_in(const Names& words);

}  // namespace kernfuzz
