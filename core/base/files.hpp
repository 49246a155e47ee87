#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace kernfuzz {

using Path = std::filesystem::path;

/// Throws InputError, with the cause but not the path.
std::string read_bytes(const Path& path);
/// As `read_bytes`, giving UTF-8 with no byte-order mark from UTF-8 or UTF-16.
std::string read_text(const Path& path);
/// What `read_text` makes of these bytes.
std::string decode_text(std::string bytes);

/// Creates the folder if need be. Whatever happens, the file is either whole or as it was.
/// Throws InputError, with the path and the cause.
void write_atomically(const Path& path, std::string_view bytes);
/// Throws InputError if `write_atomically` could not create a file in this folder.
void expect_writable_folder(const Path& folder);

}  // namespace kernfuzz
