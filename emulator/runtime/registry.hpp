// Kernels and variables by their handles. Those that nvcc's code registers as it loads have their
// host addresses as handles.
#pragma once

#include <set>

#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {

/// One translation unit, module or library. Host code holds a pointer to it as its handle.
struct DeviceCode {
  const void* image = nullptr;  ///< If it is registered, and so lasts until it is unregistered.
  int module = -1;
  std::string obstacle;                ///< Why it cannot be loaded, if that has been tried.
  std::set<std::string> kernel_names;  ///< Of `register_kernel`.

  /// Returns the device's number for it. Throws Unsupported.
  int load();
};

struct RegisteredKernel {
  int module = -1;
  std::string name;
  KernelInfo info;
  std::optional<uint32_t> max_shared_bytes;
  int carveout = -1;
  bool allows_large_clusters = false;
  Dim3 cluster{};  ///< As its attributes have been set; zeros if they have not.

  uint32_t max_dynamic_shared() const;
  /// On one multiprocessor; 0 if such a block cannot be launched.
  uint64_t resident_blocks(uint64_t threads, size_t dynamic_shared_bytes) const;
};

/// Null if there is none. Each loads its module when first asked, and so may throw Unsupported.
RegisteredKernel* find_kernel(const void* host_function);
std::span<std::byte> find_variable(const void* host_variable);
/// Returns a handle, which is the same for the same name.
const void* register_kernel(DeviceCode& code, std::string name);
void unregister_symbols(const DeviceCode& code);
/// Those of a loaded shared library, given by its path.
std::vector<const void*> registered_images_of(const char* library);
/// Lists the kernels of every module that can be loaded.
void list_registered_modules();

}  // namespace kernfuzz::emulator
