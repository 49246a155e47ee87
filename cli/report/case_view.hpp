// A case, for people to read.
#pragma once

#include <string>

#include "core/cases/case.hpp"

namespace kernfuzz {

/// "1x2x3x8, 5 keys"
std::string size_text(const Case& c);
/// The parameters, the call and the tensors, a line each. Long tensors are summed up.
std::string inputs_text(const Case& c);
/// Which keys each query of one head may see, if any is masked and the picture is small; else
/// empty.
std::string mask_picture(const Case& c);
/// The first few values, and how many more there are.
std::string values_text(const std::vector<float>& values);

}  // namespace kernfuzz
