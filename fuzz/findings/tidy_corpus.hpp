// Joins and thins folders of saved cases. Nothing here runs a target.
#pragma once

#include <map>
#include <vector>

#include "core/cases/case_file.hpp"
#include "core/runner/channel.hpp"

namespace kernfuzz {

struct SavedCase {
  Path path;
  CaseFile file;
};

/// Every case in these files and folders. Throws InputError if one cannot be read.
std::vector<SavedCase> read_saved_cases(const Names& paths);

/// Writes copies to `folder`/OP, and keeps other runs from changing the folder meanwhile.
class CaseCopier {
 public:
  explicit CaseCopier(Path folder);

  /// Returns the path of the copy, which may be there already. It replaces no other file.
  Path copy(const SavedCase& saved);

 private:
  /// NAME.json, NAME-2.json and so on, as far as they have been looked at.
  struct Namesakes {
    int count = 0;
    std::map<std::string, Path> paths;  ///< By content.
  };

  Path folder_;
  Descriptor lock_;
  std::map<Path, Namesakes> namesakes_;
};

/// Copies to `folder` the smallest case of each finding that it lacks, and each case that was typed
/// or has a note. Returns the new files.
std::vector<Path> merge_into(const Path& folder, std::vector<SavedCase> cases);

struct Redundant {
  std::vector<Path> cases;
  std::vector<Path> tensors;  ///< Files that were saved with those, and that no other case reads.
};

/// The files that say nothing that another one does not: the same target, symptoms and needs, an
/// error of like size, and a case that is no smaller. One that has a note, or is `cited`, stays.
Redundant redundant_among(std::vector<SavedCase> cases, const std::vector<Path>& cited);

/// Removes what runs that were killed long ago were in the middle of writing.
void remove_partial_files(const Path& folder);

}  // namespace kernfuzz
