#pragma once

#include <set>
#include <vector>

#include "core/cases/case_file.hpp"
#include "fuzz/campaign/tally.hpp"
#include "fuzz/findings/case_folders.hpp"

namespace kernfuzz {

/// What is saved beside a finding's case.
FindingRecord record_of(const Target& target, const Finding& finding);

/// Where in device code a saved finding lies, in words that any checkout would use; or nothing.
std::string place_of(const FindingRecord& record);

/// Creates the folder, and keeps other runs from changing it until the result is destroyed. On a
/// file system with no locks it keeps nobody out. Throws InputError.
Descriptor lock_folder(const Path& folder);
/// Throws InputError.
void remove_file(const Path& path);
/// Letters, digits and dashes, for the name of a file.
std::string slug(std::string text);

/// A folder of saved findings, each in `OP/NAME-HASH.json`. The hash is of the case, target and
/// symptom, so finding the same thing again adds no file.
class Corpus {
 public:
  /// Throws InputError if nothing could be saved there.
  explicit Corpus(Path folder);

  /// Saves each finding that is not known, and sets its `path`. Then removes the files that this
  /// object wrote for findings that have since been merged into others, unless a person or another
  /// run has touched them. Throws InputError, and removes nothing, if a file cannot be written.
  void save(const std::vector<TargetReport*>& reports);

 private:
  struct Written {
    FindingRecord record;  ///< Without the original case.
    std::filesystem::file_time_type time;
  };

  void save(const Target& target, Finding& finding);

  Path folder_;
  std::map<Path, Written> written_;
};

}  // namespace kernfuzz
