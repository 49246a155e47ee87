#pragma once

#include <vector>

#include "cases/case.hpp"
#include "cases/files.hpp"

namespace kernfuzz {

/// The case files among these files and, at any depth, in these folders, where a file named
/// known.json is a known list and not a case. Links are followed, and a folder is listed once.
/// Throws InputError, also for a link that leads nowhere.
std::vector<Path> case_files_in(const Names& paths);

}  // namespace kernfuzz
