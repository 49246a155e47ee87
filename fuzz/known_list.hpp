// The file of accepted findings that `--known` names: see docs/nightly.md.
#pragma once

#include <string>
#include <vector>

#include "cases/case_file.hpp"
#include "fuzz/finding.hpp"

namespace kernfuzz {

struct KnownEntry {
  std::string place;   ///< The file and the entry, for errors.
  std::string target;  ///< A label, or a glob of labels.
  Symptoms symptoms;   ///< The main one first. The others may be globs.
  Needs needs;
  std::string reason;
  Path path;
  Case content;
  bool flaky = false;  ///< Its case seldom fails, so passing does not show that it is fixed.
};

using KnownList = std::vector<KnownEntry>;

/// Reads the entries' cases too. Throws InputError with the file, the place and the cause.
KnownList read_known_list(const Path& path);

/// Adds an entry for a saved finding to the list, which is created if need be. False if the list
/// has it already. Throws InputError, and then leaves the list as it was.
bool add_to_known_list(const Path& list, const Path& case_path, const FindingRecord& record,
                       const std::string& reason);

/// Whether an entry's `target` names the target of this label, however its file's path is spelt.
bool names_target(const std::string& pattern, const std::string& label);

/// Those of a saved finding. Throws InputError for a need that is not "NAME" or "NAME>=SIZE".
Needs needs_in(const FindingRecord& record);
Symptoms symptoms_in(const FindingRecord& record);

}  // namespace kernfuzz
