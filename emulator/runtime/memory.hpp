// What the runtime's and the driver's calls on memory share.
#pragma once

#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {

/// cudaMemoryType.
// NOLINTNEXTLINE(performance-enum-size): the size is CUDA's.
enum class MemoryType : int { unregistered, host, device, managed };

/// cudaMemcpyKind.
enum class Direction : int {  // NOLINT(performance-enum-size): the size is CUDA's.
  host_to_host,
  host_to_device,
  device_to_host,
  device_to_device,
  inferred
};

struct Rows {
  size_t width;
  size_t count = 1;
  size_t to_pitch = width;
  size_t from_pitch = width;
};

MemoryType type_of_memory(const void* address);
/// `caller` names the entry point in reports, here and below.
Error allocate_memory(void** result, size_t bytes, MemoryType type, const std::string& caller);
Error copy_rows(void* to, const void* from, Rows rows, Direction direction, const char* caller);

}  // namespace kernfuzz::emulator
