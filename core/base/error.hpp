#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string_view>
#include <utility>

namespace kernfuzz {

/// Something that a user wrote is wrong. The message names the place and the cause.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws "place: cause".
template <typename... Args>
[[noreturn]] void reject(std::string_view place, fmt::format_string<Args...> cause,
                         Args&&... args) {
  throw InputError(fmt::format("{}: {}", place, fmt::format(cause, std::forward<Args>(args)...)));
}

}  // namespace kernfuzz
