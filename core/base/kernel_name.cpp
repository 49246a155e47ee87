#include "core/base/kernel_name.hpp"

#include <algorithm>

namespace kernfuzz {

std::string without_template_arguments(std::string_view kernel) {
  return std::string(kernel.substr(0, kernel.find('<')));
}

std::string kernel_family(std::string_view kernel) {
  constexpr int kArgumentsOfAnInstance = 3;
  std::string name = without_template_arguments(kernel);
  std::string family;
  int arguments = 0;
  for (size_t start = 0; start < name.size();) {
    const size_t end = std::min(name.find('_', start), name.size());
    const std::string word = name.substr(start, end - start);
    const bool is_argument = word.find_first_of("0123456789") != std::string::npos;
    arguments += is_argument ? 1 : 0;
    if (!is_argument || !family.ends_with("*_")) family += (is_argument ? "*" : word) + '_';
    start = end + 1;
  }
  return arguments < kArgumentsOfAnInstance ? name : family.substr(0, family.size() - 1);
}

}  // namespace kernfuzz
