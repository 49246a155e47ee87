// CI servers take some text in a job's output for commands. GitHub does so with a line that starts
// with "::" after any white space, and with "##[" anywhere; Azure does with "##vso[".
#pragma once

#include <string>
#include <string_view>

namespace kernfuzz {

/// Puts a backslash into each such command, as in `\::error::` and `##\[error]`. The text may come
/// in pieces.
class CommandEscaper {
 public:
  std::string escape(std::string_view piece);

 private:
  std::string line_end_;  ///< The last few visible characters of this line.
};

/// For a whole text.
std::string without_commands(std::string_view text);
/// Writes to stderr, with commands escaped. For all that a target or a tool printed, in any pieces.
void write_to_log(std::string_view piece);

}  // namespace kernfuzz
