#pragma once

#include <vector>

#include "core/base/files.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

/// The case files among these files and, at any depth, in these folders, where a file named
/// known.json is a known list and not a case. Links are followed, and a folder is listed once.
/// Throws InputError, also for a link that leads nowhere.
std::vector<Path> case_files_in(const Names& paths);

/// The files that the keys of this name point to, anywhere in a JSON file: by default, the tensor
/// files of a case. None if it cannot be read.
std::vector<Path> files_named_in(const Path& path, const char* key = "file");

}  // namespace kernfuzz
