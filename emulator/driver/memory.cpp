// The driver's allocations, copies, memsets and questions about pointers.
#include "emulator/runtime/memory.hpp"

#include <algorithm>

#include "emulator/driver/driver.hpp"

namespace kernfuzz::emulator {
namespace {

/// CUpointer_attribute.
enum class PointerAttribute : int {  // NOLINT(performance-enum-size): the size is CUDA's.
  context = 1,
  memory_type = 2,
  device_pointer = 3,
  host_pointer = 4,
  is_managed = 8,
  device = 9,
  range_start = 11,
  range_bytes = 12,
  is_mapped = 13
};

template <typename Body>
Error driver_entry(const Body& body) {
  return driver_call([&] { return entry(body); });
}

Error allocate_for_driver(void** result, size_t bytes, MemoryType type, const char* caller) {
  return driver_entry([&] {
    return bytes == 0 ? Error::invalid_value : allocate_memory(result, bytes, type, caller);
  });
}

Error copy_for_driver(void* to, const void* from, size_t bytes, Direction direction,
                      const char* caller) {
  return driver_call([&] {
    return after_waiting([&] { return copy_rows(to, from, {bytes}, direction, caller); });
  });
}

template <typename Element>
Error fill_elements(void* to, Element value, size_t count, const char* caller) {
  return driver_entry([&] {
    Device& device = runtime().device;
    if (count == 0 || device.stopped()) return Error::success;
    if (!device.is_device_memory(to) || count > SIZE_MAX / sizeof value ||
        reinterpret_cast<uintptr_t>(to) % sizeof value != 0)
      return Error::invalid_value;
    // This checks the bounds, and marks the range as written.
    if (device.fill(to, 0, count * sizeof value, caller) != Outcome::done)
      return Error::invalid_value;
    std::fill_n(static_cast<Element*>(to), count, value);
    return Error::success;
  });
}

/// Host memory that the driver does not know has the value 0 for each.
Error give_attribute(void* result, PointerAttribute attribute, const void* address) {
  constexpr unsigned kHostMemory = 1;
  constexpr unsigned kDeviceMemory = 2;
  const MemoryType type = type_of_memory(address);
  const bool known = type != MemoryType::unregistered;
  const auto as = [&]<typename T>(T value) {
    return give(static_cast<T*>(result), known ? value : T{});
  };
  switch (attribute) {
    using enum PointerAttribute;
    case context:
      return as(the_context());
    case memory_type:
      return as(type == MemoryType::host ? kHostMemory : kDeviceMemory);
    case device_pointer:
      return as(address);
    case host_pointer:
      return as(type == MemoryType::device ? nullptr : address);
    case is_managed:
      return as(type == MemoryType::managed ? 1U : 0U);
    case device:
      return as(0);
    case range_start:
      return as(runtime().device.range_of(address).data());
    case range_bytes:
      return as(runtime().device.range_of(address).size());
    case is_mapped:
      return as(1U);
  }
  return stop_unsupported("the pointer attribute " + std::to_string(static_cast<int>(attribute)) +
                          " of cuPointerGetAttribute");
}

}  // namespace

KFEMU_ENTRY Error cuMemAlloc(void** result, size_t bytes) {
  return allocate_for_driver(result, bytes, MemoryType::device, "cuMemAlloc");
}

KFEMU_ENTRY Error cuMemAllocManaged(void** result, size_t bytes, unsigned /*flags*/) {
  return allocate_for_driver(result, bytes, MemoryType::managed, "cuMemAllocManaged");
}

KFEMU_ENTRY Error cuMemGetAddressRange(void** first, size_t* bytes, const void* address) {
  return driver_entry([&] {
    const std::span<std::byte> range = runtime().device.range_of(address);
    if (range.empty()) return Error::not_found;
    give(first, range.data());
    give(bytes, range.size());
    return Error::success;
  });
}

KFEMU_ENTRY Error cuMemcpy(void* to, const void* from, size_t bytes) {
  return copy_for_driver(to, from, bytes, Direction::inferred, "cuMemcpy");
}

KFEMU_ENTRY Error cuMemcpyHtoD(void* to, const void* from, size_t bytes) {
  return copy_for_driver(to, from, bytes, Direction::host_to_device, "cuMemcpyHtoD");
}

KFEMU_ENTRY Error cuMemcpyDtoH(void* to, const void* from, size_t bytes) {
  return copy_for_driver(to, from, bytes, Direction::device_to_host, "cuMemcpyDtoH");
}

KFEMU_ENTRY Error cuMemcpyDtoD(void* to, const void* from, size_t bytes) {
  return copy_for_driver(to, from, bytes, Direction::device_to_device, "cuMemcpyDtoD");
}

KFEMU_ENTRY Error cuMemsetD8(void* to, uint8_t value, size_t count) {
  return fill_elements(to, value, count, "cuMemsetD8");
}

KFEMU_ENTRY Error cuMemsetD16(void* to, uint16_t value, size_t count) {
  return fill_elements(to, value, count, "cuMemsetD16");
}

KFEMU_ENTRY Error cuMemsetD32(void* to, uint32_t value, size_t count) {
  return fill_elements(to, value, count, "cuMemsetD32");
}

KFEMU_ENTRY Error cuPointerGetAttribute(void* result, PointerAttribute attribute,
                                        const void* address) {
  return driver_call([&] {
    return type_of_memory(address) == MemoryType::unregistered
               ? Error::invalid_value
               : give_attribute(result, attribute, address);
  });
}

KFEMU_ENTRY Error cuPointerGetAttributes(unsigned count, const PointerAttribute* attributes,
                                         void** results, const void* address) {
  return driver_call([&] {
    if (attributes == nullptr || results == nullptr) return Error::invalid_value;
    Error error = Error::success;
    for (unsigned i = 0; i < count && error == Error::success; ++i)
      error = give_attribute(results[i], attributes[i], address);
    return error;
  });
}

}  // namespace kernfuzz::emulator
