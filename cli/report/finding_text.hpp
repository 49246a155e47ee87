// One finding, for people to read.
#pragma once

#include "fuzz/campaign/target.hpp"
#include "fuzz/findings/finding.hpp"

namespace kernfuzz {

/// "non-finite gradient in torch.mha"
std::string headline(const Target& target, const Finding& finding);
/// What it needs, where it shows and why, in the order in which they are printed.
std::vector<Remark> finding_remarks(const Target& target, const Finding& finding);
/// The shell commands that replay it and turn it into a test; none if it was not saved.
std::vector<Remark> finding_commands(const Target& target, const Finding& finding);
/// The headline, the case, the explanation and the commands to reproduce it.
std::string finding_text(const Target& target, const Finding& finding);

}  // namespace kernfuzz
