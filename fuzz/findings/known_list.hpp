// The file of accepted findings that `--known` names: see docs/nightly.md.
#pragma once

#include <string>
#include <vector>

#include "core/cases/case_file.hpp"
#include "fuzz/findings/finding.hpp"

namespace kernfuzz {

inline constexpr int64_t kKnownFormat = 1;

struct KnownEntry {
  std::string place;   ///< The file and the entry, for errors.
  std::string target;  ///< A label, or a glob of labels.
  Symptoms symptoms;   ///< The main one first. The others may be globs.
  Needs needs;
  std::string reason;
  Path path;
  Case content;
  bool flaky = false;  ///< Its case seldom fails, so passing does not show that it is fixed.
  std::optional<Behaviour> behaviour;
  std::optional<FindingRecord> record;  ///< That of its case, if it is of the same symptom.
};

using KnownList = std::vector<KnownEntry>;

/// Reads the entries' cases too. Throws InputError with the file, the place and the cause.
KnownList read_known_list(const Path& path);

/// The file as it stands, with its format checked. Throws InputError, with no file name.
Json read_known_document(const Path& path);

/// Whether an entry's `target` names the target of this label, however its file's path is spelt.
bool names_target(const std::string& pattern, const std::string& label);

/// Those of a saved finding. Throws InputError for a need that is not "NAME" or "NAME>=SIZE".
Needs needs_in(const FindingRecord& record);
Symptoms symptoms_in(const FindingRecord& record);

}  // namespace kernfuzz
