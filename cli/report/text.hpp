// Text for terminals and shells.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/words.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

/// Escapes control characters but newline, so that text from a file or a kernel stays text.
std::string printable(std::string_view text);
/// One word of a POSIX shell command.
std::string shell_word(std::string_view text);

/// As `shell_word`, for a path that must not be taken for an option.
std::string path_word(const std::string& path);
/// What starts this program. The launcher says how it was called.
std::string program_word();

/// "  label:   text", wrapped to fit a terminal, with a newline at the end.
std::string field(std::string_view label, std::string_view text);
/// Each line indented and ended.
std::string indented(std::string_view text, size_t spaces);

/// "90", "250ms", "1.5m", "2h" and "1h30m", in seconds. Throws InputError that names `option`.
double parse_duration(std::string_view option, const std::string& text);

/// Call it before any file is opened.
void hold_standard_streams();
/// Writes `printable(text)` to stdout, where a CI server finds no command in it. If that fails the
/// work goes on, so that files are still saved, and `stdout_failure` tells.
void print(std::string_view text);
/// As `print`, but control characters stay, and a file gets the very bytes.
void print_code(std::string_view text);
/// Why a write to stdout has failed; empty if none has.
std::string stdout_failure();
/// Writes "kernfuzz: message" to stderr.
void complain(std::string_view message);

}  // namespace kernfuzz
