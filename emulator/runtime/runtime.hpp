// The state behind the C API and the stand-in CUDA runtime, and what each entry point goes through.
#pragma once

#include <map>
#include <mutex>

#include "emulator/device.hpp"
#include "emulator/runtime/journal.hpp"

#define KFEMU_ENTRY extern "C" __attribute__((visibility("default")))
/// Another name for an entry point, such as the one that `--default-stream per-thread` calls.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define KFEMU_ALIAS(name, original) \
  KFEMU_ENTRY decltype(original) name __attribute__((alias(#original)))
// NOLINTEND(bugprone-macro-parentheses)

namespace kernfuzz::emulator {

/// cudaError_t, whose values are those of CUresult wherever both have the error.
enum class Error : int {  // NOLINT(performance-enum-size): the size is CUDA's.
  success = 0,
  invalid_value = 1,
  memory_allocation = 2,
  invalid_configuration = 9,
  invalid_pitch_value = 12,
  invalid_symbol = 13,
  invalid_memcpy_direction = 21,
  missing_configuration = 52,
  invalid_device_function = 98,
  no_device = 100,
  invalid_device = 101,
  invalid_image = 200,
  invalid_context = 201,
  unsupported_limit = 215,
  file_not_found = 301,
  invalid_resource_handle = 400,
  not_found = 500,
  illegal_address = 700,
  launch_timeout = 702,
  assertion = 710,
  host_memory_already_registered = 712,
  host_memory_not_registered = 713,
  misaligned_address = 716,
  launch_failure = 719,
  cooperative_launch_too_large = 720,
  not_supported = 801
};

enum class Presence : uint8_t { unseen, seen, withdrawn };

struct Runtime {
  Runtime();

  std::recursive_mutex mutex;
  Device device;
  Journal journal;
  Presence presence = Presence::unseen;
  /// Why the device stopped. As on a GPU, the host learns of a kernel's fault when it next waits.
  Error sticky = Error::success;
  uint64_t call = 0;  ///< How often `kfemu_begin` has run.
  /// By cudaHostRegister, which outlasts a call.
  std::map<void*, size_t> registered;
};

Runtime& runtime();
inline const DeviceModel& device_model() { return runtime().device.model(); }

/// Ends an entry point: makes `error` this thread's last, unless it is success, and returns it.
Error record(Error error);
/// What cudaGetLastError would return, but for a sticky error.
Error& last_error();
/// What a call that looks for the device returns.
Error find_device();
/// What a call that waits for the device returns.
Error synchronize();
/// Stops the device for something that the emulator does not support.
Error stop_unsupported(const std::string& what);
/// Lets kernels reach a range that cudaHostRegister was given.
void add_registered(void* first, size_t bytes);

/// Runs an entry point that goes on working after a fault, as device queries do.
template <typename Body>
Error query(const Body& body) {
  const std::scoped_lock lock(runtime().mutex);
  try {
    return record(body());
  } catch (const std::exception& error) {
    return record(stop_unsupported(error.what()));
  }
}

/// Runs an entry point that a sticky error refuses.
template <typename Body>
Error entry(const Body& body) {
  return query([&] { return runtime().sticky == Error::success ? body() : runtime().sticky; });
}

/// Runs an entry point that first waits for the device.
template <typename Body>
Error after_waiting(const Body& body) {
  return entry([&] { return synchronize() == Error::success ? body() : runtime().sticky; });
}

/// Runs an entry point of the driver, whose errors the runtime does not remember.
template <typename Body>
Error driver_call(const Body& body) {
  const std::scoped_lock lock(runtime().mutex);
  const Error earlier = last_error();
  const Error error = query(body);
  last_error() = earlier;
  return error;
}

/// Writes a result through the caller's pointer.
template <typename T, typename Value>
Error give(T* result, Value value) {
  if (result == nullptr) return Error::invalid_value;
  *result = static_cast<T>(value);
  return Error::success;
}

/// As much of it as fits in `size` bytes, with a NUL after it.
inline Error give_text(char* result, int size, std::string_view text) {
  if (result == nullptr || size <= 0) return Error::invalid_value;
  result[text.copy(result, size - 1)] = '\0';
  return Error::success;
}

}  // namespace kernfuzz::emulator
