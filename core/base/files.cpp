#include "core/base/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

#include "core/base/error.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFileBytes = size_t{1} << 31U;

struct Close {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, Close>;

std::string last_error() { return std::generic_category().message(errno); }

void append_utf8(std::string& text, uint32_t code) {
  const unsigned tail = code < 0x80 ? 0 : (code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3));
  constexpr std::array<uint32_t, 4> kLead{0x00, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(kLead[tail] | (code >> (6 * tail)));
  for (unsigned i = tail; i-- > 0;) text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3fU));
}

// A lone surrogate passes through, and is then rejected as bad UTF-8 with its line and column.
std::string from_utf16(std::string_view bytes, bool little_endian) {
  if (bytes.size() % 2 != 0)
    throw InputError("it looks like UTF-16, but has an odd length, so it may be cut short");
  const auto unit = [&](size_t i) {
    const uint32_t first = static_cast<uint8_t>(bytes[i]);
    const uint32_t second = static_cast<uint8_t>(bytes[i + 1]);
    return little_endian ? first | second << 8U : first << 8U | second;
  };
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 2) {
    uint32_t code = unit(i);
    if (code >> 10U == 0x36 && i + 2 < bytes.size() && unit(i + 2) >> 10U == 0x37) {
      i += 2;
      code = 0x10000 + ((code & 0x3ffU) << 10U | (unit(i) & 0x3ffU));
    }
    append_utf8(text, code);
  }
  return text;
}

bool write_whole(const Path& path, std::string_view bytes, bool sync) {
  const File file(std::fopen(path.c_str(), "wbe"));
  return file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
         std::fflush(file.get()) == 0 && (!sync || fsync(fileno(file.get())) == 0);
}

}  // namespace

std::string read_bytes(const Path& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) throw InputError("cannot open it: " + last_error());
  std::error_code no_size;
  const uintmax_t size = fs::file_size(path, no_size);
  std::string bytes;
  std::array<char, 1U << 16U> block{};
  while (std::feof(file.get()) == 0) {
    if ((no_size ? bytes.size() : size) > kMaxFileBytes) throw InputError("it is over 2 GiB");
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) throw InputError("cannot read it: " + last_error());
  }
  return bytes;
}

std::string read_text(const Path& path) { return decode_text(read_bytes(path)); }

std::string decode_text(std::string bytes) {
  std::string text = std::move(bytes);
  // With no byte-order mark, UTF-16 shows as a zero beside the first character.
  if (text.starts_with("\xff\xfe") || (text.size() >= 2 && text[0] != 0 && text[1] == 0)) {
    text = from_utf16(text, true);
  } else if (text.starts_with("\xfe\xff") || (text.size() >= 2 && text[0] == 0 && text[1] != 0)) {
    text = from_utf16(text, false);
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

void write_atomically(const Path& path, std::string_view bytes) {
  std::error_code error;
  // A pipe, a device or a link, such as /dev/stdout, must be written to and not replaced.
  const fs::file_status status = fs::symlink_status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    if (!write_whole(path, bytes, false)) reject(path.string(), "cannot write: {}", last_error());
    return;
  }
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  const Path partial =
      path.parent_path() / fmt::format(".{}-{:08x}.partial", getpid(), std::random_device()());
  if (!write_whole(partial, bytes, true) || std::rename(partial.c_str(), path.c_str()) != 0) {
    const std::string cause = last_error();
    fs::remove(partial, error);
    reject(path.string(), "cannot write: {}", cause);
  }
}

void expect_writable_folder(const Path& folder) {
  std::error_code error;
  Path existing = fs::absolute(folder.empty() ? "." : folder);
  while (!fs::exists(existing, error) && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  if (!fs::is_directory(existing, error)) {
    reject(folder.string(), "cannot write there: {} is not a folder", existing.string());
  }
  if (access(existing.c_str(), W_OK | X_OK) != 0) {
    reject(folder.string(), "cannot write there: {}", last_error());
  }
}

}  // namespace kernfuzz
