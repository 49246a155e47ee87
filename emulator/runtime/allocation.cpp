// Device, pinned and managed memory. Kernels reach all three, at the host's own addresses.

#include <cstdio>
#include <utility>

#include "emulator/runtime/attributes.hpp"
#include "emulator/runtime/memory.hpp"
#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {

/// The start of cudaPointerAttributes, which is all of it in CUDA 12.
struct PointerAttributes {
  MemoryType type;
  int device;
  const void* device_pointer;
  const void* host_pointer;
};

namespace {

struct Allocation {
  size_t bytes;
  MemoryType type;
};

using Allocations = std::map<const void*, Allocation>;

Allocations& allocations() {
  static auto* const all = new Allocations;  // Never destroyed, as `runtime()`.
  return *all;
}

uintptr_t distance_from(const void* first, const void* address) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(first);
}

Error release_memory(void* first, bool pinned) {
  if (first == nullptr) return Error::success;
  const auto found = allocations().find(first);
  if (found == allocations().end() || (found->second.type == MemoryType::host) != pinned)
    return Error::invalid_value;
  allocations().erase(found);
  runtime().device.release(first);
  return Error::success;
}

/// Unlike a GPU's, it succeeds after a fault. That ends a call here and not the process, and
/// PyTorch frees in destructors, where an error would abort.
Error release_and_wait(void* first, bool pinned) {
  synchronize();
  return release_memory(first, pinned);
}

}  // namespace

MemoryType type_of_memory(const void* address) {
  auto after = allocations().upper_bound(address);
  if (after != allocations().begin()) {
    const auto& [first, allocation] = *--after;
    if (distance_from(first, address) < allocation.bytes) return allocation.type;
  }
  for (const auto& [first, bytes] : runtime().registered) {
    if (distance_from(first, address) < bytes) return MemoryType::host;
  }
  return runtime().device.is_device_memory(address) ? MemoryType::device : MemoryType::unregistered;
}

Error allocate_memory(void** result, size_t bytes, MemoryType type, const std::string& caller) {
  if (result == nullptr) return Error::invalid_value;
  *result = nullptr;
  if (bytes == 0) return Error::success;
  if (bytes > SIZE_MAX / 2) return Error::memory_allocation;  // a negative size
  Device& device = runtime().device;
  if (bytes <= device_model().memory_bytes())
    *result = device.allocate(bytes, "memory from " + caller);
  if (*result == nullptr) {
    // See `kNoMemoryNote` in core/runner/machine_fault.hpp.
    const std::string note =
        "kernfuzz has no memory for " + std::to_string(bytes) + " bytes from " + caller + "\n";
    static_cast<void>(std::fputs(note.c_str(), stderr));
    return Error::memory_allocation;
  }
  allocations()[*result] = {bytes, type};
  if (type != MemoryType::device) {
    // The host writes these unseen, so they count as written. They keep their poison.
    const std::string poison(static_cast<const char*>(*result), bytes);
    device.copy(*result, poison.data(), bytes, caller);
  }
  return Error::success;
}

void add_registered(void* first, size_t bytes) {
  runtime().device.add_memory(first, bytes, "memory from cudaHostRegister", 1, Role::input);
}

KFEMU_ENTRY Error cudaMalloc(void** result, size_t bytes) {
  return entry([&] { return allocate_memory(result, bytes, MemoryType::device, "cudaMalloc"); });
}

KFEMU_ENTRY Error cudaMallocAsync(void** result, size_t bytes, void* /*stream*/) {
  return entry(
      [&] { return allocate_memory(result, bytes, MemoryType::device, "cudaMallocAsync"); });
}
KFEMU_ALIAS(cudaMallocAsync_ptsz, cudaMallocAsync);

KFEMU_ENTRY Error cudaMallocPitch(void** result, size_t* pitch, size_t width, size_t height) {
  return entry([&] {
    if (pitch == nullptr) return Error::invalid_value;
    if (width > device_model().memory_bytes()) return Error::memory_allocation;
    *pitch = (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment;
    if (height > 0 && *pitch > device_model().memory_bytes() / height)
      return Error::memory_allocation;
    return allocate_memory(result, *pitch * height, MemoryType::device, "cudaMallocPitch");
  });
}

KFEMU_ENTRY Error cudaMallocManaged(void** result, size_t bytes, unsigned /*flags*/) {
  return entry(
      [&] { return allocate_memory(result, bytes, MemoryType::managed, "cudaMallocManaged"); });
}

KFEMU_ENTRY Error cudaMallocHost(void** result, size_t bytes) {
  return entry([&] { return allocate_memory(result, bytes, MemoryType::host, "cudaMallocHost"); });
}

KFEMU_ENTRY Error cudaHostAlloc(void** result, size_t bytes, unsigned /*flags*/) {
  return entry([&] { return allocate_memory(result, bytes, MemoryType::host, "cudaHostAlloc"); });
}

KFEMU_ENTRY Error cudaFree(void* first) {
  return query([&] { return release_and_wait(first, false); });
}

KFEMU_ENTRY Error cudaFreeHost(void* first) {
  return query([&] { return release_and_wait(first, true); });
}

KFEMU_ENTRY Error cudaFreeAsync(void* first, void* /*stream*/) {
  return query([&] { return release_memory(first, false); });
}
KFEMU_ALIAS(cudaFreeAsync_ptsz, cudaFreeAsync);

/// A fault stays, as it does in the report.
KFEMU_ENTRY Error cudaDeviceReset() {
  return query([] {
    for (const auto& [first, allocation] : std::exchange(allocations(), {}))
      runtime().device.release(const_cast<void*>(first));
    return synchronize();
  });
}

KFEMU_ENTRY Error cudaHostRegister(void* first, size_t bytes, unsigned /*flags*/) {
  return entry([&] {
    if (first == nullptr || bytes == 0) return Error::invalid_value;
    if (type_of_memory(first) == MemoryType::host) return Error::host_memory_already_registered;
    if (type_of_memory(first) != MemoryType::unregistered) return Error::invalid_value;
    runtime().registered[first] = bytes;
    add_registered(first, bytes);
    return Error::success;
  });
}

/// Kernels still reach the range until the call ends.
KFEMU_ENTRY Error cudaHostUnregister(void* first) {
  return query([&] {
    return runtime().registered.erase(first) == 1 ? Error::success
                                                  : Error::host_memory_not_registered;
  });
}

KFEMU_ENTRY Error cudaHostGetDevicePointer(void** result, void* address, unsigned /*flags*/) {
  return entry([&] {
    return type_of_memory(address) == MemoryType::host ? give(result, address)
                                                       : Error::invalid_value;
  });
}

KFEMU_ENTRY Error cudaPointerGetAttributes(PointerAttributes* attributes, const void* address) {
  return entry([&] {
    constexpr int kNoDevice = -2;  // cudaInvalidDeviceId
    const MemoryType type = type_of_memory(address);
    const bool known = type != MemoryType::unregistered;
    return give(attributes,
                PointerAttributes{type, known ? 0 : kNoDevice, known ? address : nullptr,
                                  type == MemoryType::device ? nullptr : address});
  });
}

KFEMU_ENTRY Error cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  return entry([&] {
    size_t left = device_model().memory_bytes();
    for (const auto& [first, allocation] : allocations()) {
      if (allocation.type == MemoryType::device) left -= std::min(left, allocation.bytes);
    }
    give(free_bytes, left);
    give(total_bytes, device_model().memory_bytes());
    return Error::success;
  });
}

/// Hints about where managed memory should live. The rest of their arguments vary by version.
KFEMU_ENTRY Error cudaMemAdvise(const void* first) {
  return entry([&] {
    return type_of_memory(first) == MemoryType::managed ? Error::success : Error::invalid_value;
  });
}
KFEMU_ALIAS(cudaMemAdvise_v2, cudaMemAdvise);
KFEMU_ALIAS(cudaMemPrefetchAsync, cudaMemAdvise);
KFEMU_ALIAS(cudaMemPrefetchAsync_ptsz, cudaMemAdvise);
KFEMU_ALIAS(cudaMemPrefetchAsync_v2, cudaMemAdvise);
KFEMU_ALIAS(cudaMemPrefetchAsync_v2_ptsz, cudaMemAdvise);

}  // namespace kernfuzz::emulator
