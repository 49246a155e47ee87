// Case files: see docs/case-format.md.
#pragma once

#include <optional>
#include <string>

#include "core/base/files.hpp"
#include "core/cases/behaviour.hpp"
#include "core/cases/case.hpp"
#include "core/cases/site.hpp"

namespace kernfuzz {

inline constexpr int64_t kCaseFormat = 1;

/// What a saved finding adds to its case.
struct FindingRecord {
  std::string target;
  std::string check;
  std::string output;
  std::string detail;
  Names needs;
  std::map<std::string, std::string> versions;
  std::optional<Case> original;                           ///< Before shrinking.
  std::vector<std::pair<std::string, std::string>> also;  ///< Other symptoms: check and output.
  std::optional<Site> site;
  std::optional<Behaviour> behaviour;
  bool flaky = false;  ///< Its case does not fail on every run.
  bool worse = false;  ///< It is a known fault that has grown.

  bool operator==(const FindingRecord&) const = default;
};

/// The check that a case with no finding was written to test.
struct SavedFor {
  std::string check;
  std::string output;

  bool operator==(const SavedFor&) const = default;
};

struct CaseFile {
  Case content;
  std::optional<FindingRecord> finding;
  std::optional<SavedFor> saved_for;

  bool operator==(const CaseFile&) const = default;
};

/// Gives a valid case with every value filled in, `grad_out` too unless it is forward only.
/// Throws InputError with the file, the place and the cause.
CaseFile read_case_file(const Path& path);
/// As above, for text whose tensor files are in `folder`. Errors do not name a file.
CaseFile parse_case_file(std::string_view text, const Path& folder = ".");

/// The op that a JSON string names. Throws InputError.
const Op* read_op(const Node& node);

/// Large tensors go to a `.safetensors` file of the same stem, which is written first.
void write_case_file(const Path& path, const CaseFile& file);
/// The case as a file with every value in it.
std::string case_text(const Case& c);

}  // namespace kernfuzz
