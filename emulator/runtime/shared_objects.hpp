// The libraries that are loaded into this process.
#pragma once

#include <span>
#include <string>

namespace kernfuzz::emulator {

/// The file name, without its folder, of the library or program that holds an address; or empty.
std::string shared_object_at(const void* address);
/// Where the library at this path is mapped; empty if it is not loaded.
std::span<const std::byte> range_of_shared_object(const char* path);

}  // namespace kernfuzz::emulator
