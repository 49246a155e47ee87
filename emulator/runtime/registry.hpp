// The kernels and variables that plugins register while they load, by their host addresses.
#pragma once

#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {

struct RegisteredKernel {
  int module = -1;
  std::string name;
  KernelInfo info;
  std::optional<uint32_t> max_shared_bytes;
  int carveout = -1;

  uint32_t max_dynamic_shared() const;
  /// On one multiprocessor; 0 if such a block cannot be launched.
  uint64_t resident_blocks(uint64_t threads, size_t dynamic_shared_bytes) const;
};

/// Null if there is none. Each loads its module when first asked, and so may throw Unsupported.
RegisteredKernel* find_kernel(const void* host_function);
std::span<std::byte> find_variable(const void* host_variable);
/// Lists the kernels of every module that can be loaded.
void list_registered_modules();

}  // namespace kernfuzz::emulator
