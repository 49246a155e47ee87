#pragma once

#include <set>
#include <vector>

#include "cases/case_file.hpp"
#include "fuzz/tally.hpp"

namespace kernfuzz {

/// What is saved beside a finding's case.
FindingRecord record_of(const Target& target, const Finding& finding);

/// A folder of saved findings, each in `OP/NAME-HASH.json`. The hash is of the case, target and
/// symptom, so finding the same thing again adds no file.
class Corpus {
 public:
  /// Throws InputError if nothing could be saved there.
  explicit Corpus(Path folder);

  /// Saves each finding and sets its `path`; then removes the files that this object wrote for
  /// findings that have since been merged into others. Throws InputError, and removes nothing, if a
  /// file cannot be written.
  void save(const std::vector<TargetReport*>& reports);

 private:
  void save(const Target& target, Finding& finding);

  Path folder_;
  std::map<Path, Names> written_;  ///< With the needs that each file states.
};

/// The case files among these files and, at any depth, in these folders. Throws InputError.
std::vector<Path> case_files_in(const Names& paths);

}  // namespace kernfuzz
