// The parts of a patch that a comparison has not tested.
#pragma once

#include "fuzz/verify/untested_code.hpp"

namespace kernfuzz {

struct ChangedLine {
  bool is_deleted;  ///< It then has its number in the old file.
  int64_t number;

  auto operator<=>(const ChangedLine&) const = default;
};

struct UntestedLine {
  Untested reason;
  size_t hunk;
};

struct UntestedFile {
  std::string old_name;
  std::map<ChangedLine, UntestedLine> lines;
};

/// The changed `#if`s on `__CUDA_ARCH__` that one build takes, each with its file.
using TakenBranches = std::set<std::pair<std::string, ChangedLine>>;

/// Of one comparison, or of several that have been merged.
struct UntestedChanges {
  /// Each file that the patch changes, by the name that the user knows.
  std::map<std::string, UntestedFile> files;
  std::set<TakenBranches> branches;  ///< Empty if the patch changes no such `#if`.
  Names old_architectures;
  Names architectures;
  /// A sentence for each changed file of the working tree that a kernel at a revision has read.
  Names other_reasons;
};

/// Call it after the run.
UntestedChanges untested_changes(const NamedTarget& before, const NamedTarget& after);
/// The same with no run, so it tells only what was not compiled.
UntestedChanges uncompiled_changes(const NamedTarget& before, const NamedTarget& after);

/// A line is tested if either has tested it.
void merge(UntestedChanges& all, const UntestedChanges& more);

/// Whether its CUDA source looks at `__CUDA_ARCH__`.
bool depends_on_architecture(const NamedTarget& named);
/// False if no build for another architecture can test more of the patch.
bool may_need_other_builds(const UntestedChanges& so_far);
/// Whether a build compiles a changed line that none has so far, or goes another way at a changed
/// `#if`.
bool is_needed(const UntestedChanges& build, const UntestedChanges& so_far);

/// Such as "n.cu:6 changed, but was not compiled for sm_80" and "n.cu:31-34 changed, but never
/// ran".
Names sentences_of(const UntestedChanges& changes);

}  // namespace kernfuzz
