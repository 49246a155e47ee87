// Putting numbers and lists into words, and taking a line apart into words.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kernfuzz {

/// "12,345"
std::string grouped(int64_t number);
/// "1 case", "2 cases", "2 queries"
std::string counted(int64_t number, std::string_view noun);
/// "a, b and c". Past `most` items it ends in "and 5 more".
std::string listed(std::vector<std::string> items, size_t most = 8);
/// "key 3", "keys 0 to 16 and 20", for increasing indices.
std::string numbered_text(std::string_view noun, const std::vector<int64_t>& indices);

/// Splits at spaces, as a shell would, with its quotes and backslashes but no expansion. Throws
/// InputError that names `option`.
std::vector<std::string> split_words(std::string_view option, std::string_view text);

}  // namespace kernfuzz
