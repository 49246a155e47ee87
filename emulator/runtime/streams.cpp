// Streams and events. Work is done when it is submitted, which is one order that a GPU may choose.
#include <algorithm>
#include <chrono>
#include <utility>

#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {

/// cudaStream_t and cudaEvent_t.
using Handle = uintptr_t;

namespace {

struct Stream {
  unsigned flags = 0;
  int priority = 0;
};

struct Event {
  bool timed = true;
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

struct Handles {
  /// The default stream, cudaStreamLegacy and cudaStreamPerThread.
  std::map<Handle, Stream> streams{{0, {}}, {1, {}}, {2, {}}};
  std::map<Handle, Event> events;
  Handle last = 0x1000;
};

constexpr Handle kFirstOwnStream = 3;
constexpr unsigned kEventDisableTiming = 2;
constexpr int kGreatestPriority = -5;

Handles& handles() {
  static auto* const all = new Handles;  // Never destroyed, as `runtime()`.
  return *all;
}

template <typename Item, typename Body>
Error with_handle(std::map<Handle, Item>& items, Handle handle, const Body& body) {
  return entry([&] {
    const auto found = items.find(handle);
    return found == items.end() ? Error::invalid_resource_handle : body(found->second);
  });
}

}  // namespace

KFEMU_ENTRY Error cudaDeviceSynchronize() { return entry(synchronize); }
KFEMU_ALIAS(cudaThreadSynchronize, cudaDeviceSynchronize);

KFEMU_ENTRY Error cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  give(least, 0);
  give(greatest, kGreatestPriority);
  return Error::success;
}

KFEMU_ENTRY Error cudaStreamCreateWithPriority(Handle* stream, unsigned flags, int priority) {
  return entry([&] {
    if (stream == nullptr || flags > 1) return Error::invalid_value;
    *stream = ++handles().last;
    handles().streams[*stream] = {flags, std::clamp(priority, kGreatestPriority, 0)};
    return Error::success;
  });
}

KFEMU_ENTRY Error cudaStreamCreateWithFlags(Handle* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

KFEMU_ENTRY Error cudaStreamCreate(Handle* stream) { return cudaStreamCreateWithFlags(stream, 0); }

KFEMU_ENTRY Error cudaStreamDestroy(Handle stream) {
  return query([&] {
    return stream >= kFirstOwnStream && handles().streams.erase(stream) == 1
               ? runtime().sticky
               : Error::invalid_resource_handle;
  });
}

KFEMU_ENTRY Error cudaStreamSynchronize(Handle stream) {
  return with_handle(handles().streams, stream, [](const Stream&) { return synchronize(); });
}
KFEMU_ALIAS(cudaStreamSynchronize_ptsz, cudaStreamSynchronize);
KFEMU_ALIAS(cudaStreamQuery, cudaStreamSynchronize);
KFEMU_ALIAS(cudaStreamQuery_ptsz, cudaStreamSynchronize);

KFEMU_ENTRY Error cudaStreamGetFlags(Handle stream, unsigned* flags) {
  return with_handle(handles().streams, stream,
                     [&](const Stream& found) { return give(flags, found.flags); });
}
KFEMU_ALIAS(cudaStreamGetFlags_ptsz, cudaStreamGetFlags);

KFEMU_ENTRY Error cudaStreamGetPriority(Handle stream, int* priority) {
  return with_handle(handles().streams, stream,
                     [&](const Stream& found) { return give(priority, found.priority); });
}
KFEMU_ALIAS(cudaStreamGetPriority_ptsz, cudaStreamGetPriority);

KFEMU_ENTRY Error cudaStreamGetId(Handle stream, uint64_t* id) {
  return with_handle(handles().streams, stream, [&](const Stream&) { return give(id, stream); });
}
KFEMU_ALIAS(cudaStreamGetId_ptsz, cudaStreamGetId);

KFEMU_ENTRY Error cudaStreamGetDevice(Handle stream, int* device) {
  return with_handle(handles().streams, stream, [&](const Stream&) { return give(device, 0); });
}
KFEMU_ALIAS(cudaStreamGetDevice_ptsz, cudaStreamGetDevice);

/// No capture can begin, so the status is always cudaStreamCaptureStatusNone, and the further
/// results of cudaStreamGetCaptureInfo are undefined.
KFEMU_ENTRY Error cudaStreamIsCapturing(Handle stream, int* status) {
  return with_handle(handles().streams, stream, [&](const Stream&) { return give(status, 0); });
}
KFEMU_ALIAS(cudaStreamIsCapturing_ptsz, cudaStreamIsCapturing);
KFEMU_ALIAS(cudaStreamGetCaptureInfo, cudaStreamIsCapturing);
KFEMU_ALIAS(cudaStreamGetCaptureInfo_ptsz, cudaStreamIsCapturing);
KFEMU_ALIAS(cudaStreamGetCaptureInfo_v2, cudaStreamIsCapturing);
KFEMU_ALIAS(cudaStreamGetCaptureInfo_v2_ptsz, cudaStreamIsCapturing);

/// The mode restricts calls only while a capture goes on.
KFEMU_ENTRY Error cudaThreadExchangeStreamCaptureMode(int* mode) {
  thread_local int current = 0;
  return query([&] {
    return mode == nullptr ? Error::invalid_value : give(mode, std::exchange(current, *mode));
  });
}

/// Its attributes are hints about caches and priorities.
KFEMU_ENTRY Error cudaStreamSetAttribute(Handle stream, int /*attribute*/, const void* /*value*/) {
  return with_handle(handles().streams, stream, [](const Stream&) { return Error::success; });
}
KFEMU_ALIAS(cudaStreamSetAttribute_ptsz, cudaStreamSetAttribute);

KFEMU_ENTRY Error cudaStreamWaitEvent(Handle /*stream*/, Handle event, unsigned /*flags*/) {
  return with_handle(handles().events, event, [](const Event&) { return Error::success; });
}
KFEMU_ALIAS(cudaStreamWaitEvent_ptsz, cudaStreamWaitEvent);

KFEMU_ENTRY Error cudaLaunchHostFunc(Handle stream, void (*function)(void*), void* data) {
  return with_handle(handles().streams, stream, [&](const Stream&) {
    if (function == nullptr) return Error::invalid_value;
    if (!runtime().device.stopped()) function(data);
    return Error::success;
  });
}
KFEMU_ALIAS(cudaLaunchHostFunc_ptsz, cudaLaunchHostFunc);

KFEMU_ENTRY Error cudaStreamAddCallback(Handle stream, void (*callback)(Handle, Error, void*),
                                        void* data, unsigned /*flags*/) {
  return with_handle(handles().streams, stream, [&](const Stream&) {
    if (callback == nullptr) return Error::invalid_value;
    callback(stream, synchronize(), data);
    return Error::success;
  });
}
KFEMU_ALIAS(cudaStreamAddCallback_ptsz, cudaStreamAddCallback);

KFEMU_ENTRY Error cudaEventCreateWithFlags(Handle* event, unsigned flags) {
  return entry([&] {
    if (event == nullptr) return Error::invalid_value;
    *event = ++handles().last;
    handles().events[*event] = {(flags & kEventDisableTiming) == 0};
    return Error::success;
  });
}

KFEMU_ENTRY Error cudaEventCreate(Handle* event) { return cudaEventCreateWithFlags(event, 0); }

KFEMU_ENTRY Error cudaEventDestroy(Handle event) {
  return query([&] {
    return handles().events.erase(event) == 1 ? runtime().sticky : Error::invalid_resource_handle;
  });
}

KFEMU_ENTRY Error cudaEventRecord(Handle event, Handle /*stream*/) {
  return with_handle(handles().events, event, [](Event& found) {
    found.recorded = std::chrono::steady_clock::now();
    return Error::success;
  });
}
KFEMU_ALIAS(cudaEventRecord_ptsz, cudaEventRecord);
KFEMU_ALIAS(cudaEventRecordWithFlags, cudaEventRecord);
KFEMU_ALIAS(cudaEventRecordWithFlags_ptsz, cudaEventRecord);

KFEMU_ENTRY Error cudaEventSynchronize(Handle event) {
  return with_handle(handles().events, event, [](const Event&) { return synchronize(); });
}
KFEMU_ALIAS(cudaEventQuery, cudaEventSynchronize);

/// The time that emulation took, which says nothing of a GPU's.
KFEMU_ENTRY Error cudaEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  return with_handle(handles().events, start, [&](const Event& first) {
    return with_handle(handles().events, end, [&](const Event& last) {
      if (!first.timed || !last.timed || !first.recorded || !last.recorded)
        return Error::invalid_resource_handle;
      const std::chrono::duration<float, std::milli> elapsed = *last.recorded - *first.recorded;
      return give(milliseconds, elapsed.count());
    });
  });
}
KFEMU_ALIAS(cudaEventElapsedTime_v2, cudaEventElapsedTime);

}  // namespace kernfuzz::emulator
