// A case as libFuzzer holds it: its file with every value zero, a zero byte, and then the values.
// Reading numbers as text would cost more than running the case.
#pragma once

#include <optional>
#include <string>

#include "properties/declare/domain.hpp"

namespace kernfuzz {

/// A larger input is run, but never kept.
inline constexpr size_t kMaxKeptBytes = 96U << 10U;
inline constexpr size_t kMaxInputBytes = 4U << 20U;

std::string bytes_of_case(Case c);
/// Empty for anything but a case that the target takes, such as a file that was cut short.
std::optional<Case> case_of_bytes(const Domain& domain, std::string_view bytes);

/// A little less than `bytes_of_case` takes.
size_t value_bytes(const Case& c);

}  // namespace kernfuzz
