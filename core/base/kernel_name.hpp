// What the instances of one kernel have in common.
#pragma once

#include <string>
#include <string_view>

namespace kernfuzz {

/// "norm" for "norm<float, 4>".
std::string without_template_arguments(std::string_view kernel);

/// Code generators spell an instance's arguments into its name, as "fmha_f16_64x128_sm80" does. A
/// name with three or more words that hold a digit is taken for one, and those words become "*".
std::string kernel_family(std::string_view kernel);

}  // namespace kernfuzz
