// Runs of consecutive numbers, as text.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace kernfuzz {

/// "31, 40-42", for increasing numbers.
std::string ranges_text(std::span<const int64_t> numbers);

}  // namespace kernfuzz
