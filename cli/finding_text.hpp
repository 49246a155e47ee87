// One finding, for people to read.
#pragma once

#include "fuzz/finding.hpp"
#include "fuzz/target.hpp"

namespace kernfuzz {

/// "non-finite gradient in torch.mha"
std::string headline(const Target& target, const Finding& finding);
/// The headline, the case, the explanation and the commands to reproduce it.
std::string finding_text(const Target& target, const Finding& finding);

}  // namespace kernfuzz
