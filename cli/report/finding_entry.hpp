// What a report says of one finding, in any format.
#pragma once

#include "fuzz/campaign/target.hpp"
#include "fuzz/findings/finding.hpp"

namespace kernfuzz {

struct FindingEntry {
  const Target* target;  ///< With `finding`, for a format that draws the case or prints its file.
  const Finding* finding;
  std::string name;        ///< "mismatch of out (fp16)". It is the same from one run to the next.
  std::string headline;    ///< "non-finite gradient in torch.mha"
  std::string scope;       ///< "out, 2x8": the output that is wrong, and the size of the case.
  std::string input_kind;  ///< "ordinary input, fp32"
  std::string detail;      ///< What was seen, and what was expected.
  std::optional<std::string> known;   ///< Why it was accepted.
  std::string inputs;                 ///< Indented lines.
  std::string mask_picture;           ///< Indented lines; may be empty.
  std::vector<Remark> remarks;        ///< Where it is, what to do, and what it needs.
  std::vector<Remark> evidence;       ///< What else the experiments showed.
  std::vector<Remark> brief_remarks;  ///< Enough for a finding that needs no action.
  std::vector<Remark>
      commands;  ///< To replay it and turn it into a test; none if it was not saved.
};

/// It refers to both arguments.
FindingEntry entry_of(const Target& target, const Finding& finding);

/// "mismatch of out"
std::string symptom_name(const Symptom& symptom);

}  // namespace kernfuzz
