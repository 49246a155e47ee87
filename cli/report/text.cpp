#include "cli/report/text.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>

#include "core/base/error.hpp"
#include "core/base/log_text.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kLineWidth = 100;
constexpr size_t kFieldIndent = 12;

int stdout_errno = 0;  // of the first write that failed

void write_stdout(const std::string& bytes) {
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), stdout) == bytes.size() &&
                       std::fflush(stdout) == 0;
  if (!written && stdout_errno == 0) stdout_errno = errno;
}

bool is_control(std::string_view text, size_t i) {
  const auto byte = static_cast<uint8_t>(text[i]);
  // U+0080 to U+009F are control characters too.
  const auto is_c1 = [&](size_t lead) {
    return lead + 1 < text.size() && text[lead] == '\xc2' &&
           static_cast<uint8_t>(text[lead + 1]) < 0xa0;
  };
  return byte < 0x20 || byte == 0x7f || is_c1(i) || (i > 0 && is_c1(i - 1));
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\n' && text[i] != '\t' && is_control(text, i)) {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[i]));
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || contains(std::string_view("_-./:+,@"), static_cast<char>(c));
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) {
    // Empty quotes keep a CI server from seeing a command, and `print` from changing the word.
    if ((c == '[' && contains(word, '#')) || (c == ':' && contains(word, '\n'))) word += "''";
    word += c == '\'' ? "'\\''" : std::string(1, c);
  }
  return word + "'";
}

std::string path_word(const std::string& path) {
  return shell_word(path.starts_with('-') ? "./" + path : path);
}

std::string program_word() {
  const char* launcher = std::getenv("KERNFUZZ_COMMAND");
  return shell_word(launcher != nullptr ? launcher : "kernfuzz");
}

std::string field(std::string_view label, std::string_view text) {
  std::string result = fmt::format("  {:<{}} ", std::string(label) + ":", kFieldIndent - 3);
  const size_t room = kLineWidth - kFieldIndent;
  while (text.size() > room || text.find('\n') != std::string_view::npos) {
    const size_t gap = text.find('\n') <= room ? text.find('\n') : text.rfind(' ', room);
    const size_t end = gap != std::string_view::npos ? gap : text.find_first_of(" \n");
    if (end == std::string_view::npos) break;
    result += fmt::format("{}\n{:{}}", text.substr(0, end), "", kFieldIndent);
    text.remove_prefix(end + 1);
  }
  return result + std::string(text) + "\n";
}

std::string indented(std::string_view text, size_t spaces) {
  std::string result;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    result += fmt::format("{:{}}{}\n", "", spaces, text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return result;
}

double parse_duration(std::string_view option, const std::string& text) {
  static const std::map<std::string, double> units{
      {"ms", 1e-3}, {"", 1}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};
  double seconds = 0;
  const char* end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    double count = 0;
    const auto [unit_start, error] = std::from_chars(next, end, count, std::chars_format::fixed);
    next = std::find_if(unit_start, end, [](unsigned char c) { return std::isalpha(c) == 0; });
    const auto unit = units.find(std::string(unit_start, next));
    if (error != std::errc() || unit == units.end() || count < 0) {
      seconds = 0;
      break;
    }
    seconds += count * unit->second;
  }
  if (!(seconds > 0 && seconds < 1e9)) {
    reject(option, "\"{}\" is not a positive duration, such as 30s, 5m or 1h30m", text);
  }
  return seconds;
}

// A file that took the number of a closed stream would get what is printed. Writes to these fail.
void hold_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void print(std::string_view text) { write_stdout(without_commands(printable(text))); }

void print_code(std::string_view text) {
  std::error_code error;
  write_stdout(std::filesystem::is_regular_file("/dev/stdout", error) ? std::string(text)
                                                                      : without_commands(text));
}

std::string stdout_failure() {
  if (std::fflush(stdout) != 0 && stdout_errno == 0) stdout_errno = errno;
  if (std::ferror(stdout) == 0) return "";
  return fmt::format("stdout: cannot write: {}",
                     std::strerror(stdout_errno != 0 ? stdout_errno : EIO));
}

void complain(std::string_view message) {
  write_to_log(fmt::format("kernfuzz: {}\n", printable(message)));
}

}  // namespace kernfuzz
