// Joins and thins folders of saved cases. Nothing here runs a target.
#pragma once

#include <vector>

#include "cases/case_file.hpp"

namespace kernfuzz {

struct SavedCase {
  Path path;
  CaseFile file;
};

/// Every case in these files and folders. Throws InputError if one cannot be read.
std::vector<SavedCase> read_saved_cases(const Names& paths);

/// Writes a copy to `folder`/OP, and returns its path. It replaces no other case.
Path copy_into(const Path& folder, const SavedCase& saved);

/// Copies to `folder` the smallest case of each finding that it lacks, and each case that was typed
/// or has a note. Returns the new files.
std::vector<Path> merge_into(const Path& folder, std::vector<SavedCase> cases);

/// The files that say nothing that another one does not: the same target, symptoms and needs, with
/// a case that is no smaller. One that has a note, or is among `kept`, is never one of them.
std::vector<Path> redundant_among(std::vector<SavedCase> cases, const std::vector<Path>& kept);

/// Removes what runs that were killed long ago were in the middle of writing.
void remove_partial_files(const Path& folder);

}  // namespace kernfuzz
