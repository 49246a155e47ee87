// The device and its context. A thread starts with that context current, so a launcher that
// forgets to set one is not caught.
#include <cstring>

#include "emulator/driver/driver.hpp"
#include "emulator/limits.hpp"
#include "emulator/runtime/attributes.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr unsigned kContextApiVersion = 3020;
constexpr size_t kUuidBytes = 16;

std::vector<Context>& context_stack() {
  thread_local std::vector<Context> stack{the_context()};
  return stack;
}

template <typename Body>
Error with_device(int device, const Body& body) {
  return driver_call([&] { return device == 0 ? body() : Error::invalid_device; });
}

template <typename Body>
Error with_context(Context context, const Body& body) {
  return driver_call([&] { return context == the_context() ? body() : Error::invalid_context; });
}

}  // namespace

Context the_context() { return &runtime(); }

KFEMU_ENTRY Error cuInit(unsigned flags) {
  return driver_call([&] { return flags == 0 ? find_device() : Error::invalid_value; });
}

KFEMU_ENTRY Error cuDeviceGet(int* result, int device) {
  return with_device(device, [&] { return give(result, device); });
}

KFEMU_ENTRY Error cuDeviceGetName(char* name, int size, int device) {
  return with_device(device, [&] { return give_text(name, size, device_model().name); });
}

KFEMU_ENTRY Error cuDeviceGetUuid(char* uuid, int device) {
  return with_device(device, [&] {
    if (uuid == nullptr) return Error::invalid_value;
    std::memset(uuid, 0, kUuidBytes);
    return Error::success;
  });
}

KFEMU_ENTRY Error cuDeviceTotalMem(size_t* bytes, int device) {
  return with_device(device, [&] { return give(bytes, device_model().memory_bytes()); });
}

KFEMU_ENTRY Error cuDeviceComputeCapability(int* major, int* minor, int device) {
  return with_device(device, [&] {
    give(minor, device_model().capability % 10);
    return give(major, device_model().capability / 10);
  });
}

KFEMU_ENTRY Error cuDevicePrimaryCtxRetain(Context* context, int device) {
  return with_device(device, [&] { return give(context, the_context()); });
}

/// Memory and modules outlast the context here.
KFEMU_ENTRY Error cuDevicePrimaryCtxRelease(int device) {
  return with_device(device, [] { return Error::success; });
}

KFEMU_ENTRY Error cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  return with_device(device, [&] {
    give(flags, 0);
    return give(active, 1);
  });
}

/// Where its flags and its device come among the arguments depends on the version.
KFEMU_ENTRY Error cuCtxCreate(Context* context) {
  return driver_call([&] {
    if (context != nullptr) context_stack().push_back(the_context());
    return give(context, the_context());
  });
}

KFEMU_ENTRY Error cuCtxDestroy(Context context) {
  return with_context(context, [] {
    if (context_stack().size() > 1) context_stack().pop_back();
    return Error::success;
  });
}

KFEMU_ENTRY Error cuCtxGetCurrent(Context* context) {
  return driver_call(
      [&] { return give(context, context_stack().empty() ? nullptr : context_stack().back()); });
}

KFEMU_ENTRY Error cuCtxPushCurrent(Context context) {
  return with_context(context, [&] {
    context_stack().push_back(context);
    return Error::success;
  });
}

KFEMU_ENTRY Error cuCtxPopCurrent(Context* context) {
  return driver_call([&] {
    if (context_stack().empty()) return Error::invalid_context;
    give(context, context_stack().back());
    context_stack().pop_back();
    return Error::success;
  });
}

KFEMU_ENTRY Error cuCtxSetCurrent(Context context) {
  return with_context(context == nullptr ? the_context() : context, [&] {
    if (!context_stack().empty()) context_stack().pop_back();
    if (context != nullptr) context_stack().push_back(context);
    return Error::success;
  });
}

KFEMU_ENTRY Error cuCtxGetApiVersion(Context /*context*/, unsigned* version) {
  return driver_call([&] { return give(version, kContextApiVersion); });
}

KFEMU_ENTRY Error cuCtxGetId(Context /*context*/, uint64_t* id) {
  return driver_call([&] { return give(id, 1); });
}

KFEMU_ENTRY Error cuStreamGetCtx(void* /*stream*/, Context* context) {
  return driver_call([&] { return give(context, the_context()); });
}

/// The second result is a green context, of which there are none.
KFEMU_ENTRY Error cuStreamGetCtx_v2(void* stream, Context* context, void** green) {
  give(green, nullptr);
  return cuStreamGetCtx(stream, context);
}

}  // namespace kernfuzz::emulator
