// The one device, its attributes and its properties.
#include "emulator/runtime/attributes.hpp"

#include <algorithm>
#include <cstring>

#include "emulator/limits.hpp"
#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {
namespace {

/// One figure, and where cudaDeviceProp has it in each version: 0 for nowhere.
struct Attribute {
  int id;  ///< cudaDeviceAttr
  uint64_t value;
  size_t offset_13;
  size_t offset_12;
};

// Those not listed are 0: features that the device does not have, textures among them. Fields are
// zeroed and little-endian, so a value that fits in an int also serves a size_t.
auto attributes_of(const DeviceModel& model) {
  const uint64_t capability = model.capability;
  const uint64_t from_hopper = model.capability >= kHopper ? 1 : 0;
  return std::array{
      Attribute{1, kMaxThreadsPerBlock, 320, 320},
      Attribute{2, kMaxBlock[0], 324, 324},
      Attribute{3, kMaxBlock[1], 328, 328},
      Attribute{4, kMaxBlock[2], 332, 332},
      Attribute{5, kMaxGrid[0], 336, 336},
      Attribute{6, kMaxGrid[1], 340, 340},
      Attribute{7, kMaxGrid[2], 344, 344},
      Attribute{8, kDefaultSharedBytes, 296, 296},
      Attribute{9, 65536, 352, 352},  // totalConstMem
      Attribute{10, kWarpSize, 308, 308},
      Attribute{11, INT32_MAX, 312, 312},                    // memPitch
      Attribute{12, kRegistersPerMultiprocessor, 304, 304},  // regsPerBlock
      Attribute{13, model.clock_khz, 0, 348},
      Attribute{14, kPitchAlignment, 368, 368},  // textureAlignment
      Attribute{15, 1, 0, 384},                  // deviceOverlap
      Attribute{16, model.multiprocessors, 384, 388},
      Attribute{19, 1, 392, 400},  // canMapHostMemory
      Attribute{31, 1, 560, 576},  // concurrentKernels
      Attribute{32, 1, 564, 580},  // ECCEnabled
      Attribute{36, model.memory_clock_khz, 0, 608},
      Attribute{37, model.memory_bus_bits, 592, 612},
      Attribute{38, model.l2_cache_bytes(), 596, 616},
      Attribute{39, model.threads_per_multiprocessor, 604, 624},
      Attribute{40, 3, 584, 600},   // asyncEngineCount
      Attribute{41, 1, 588, 604},   // unifiedAddressing
      Attribute{51, 32, 376, 376},  // texturePitchAlignment
      Attribute{75, capability / 10, 360, 360},
      Attribute{76, capability % 10, 364, 364},
      Attribute{78, 1, 608, 628},  // streamPrioritiesSupported
      Attribute{79, 1, 612, 632},  // globalL1CacheSupported
      Attribute{80, 1, 616, 636},  // localL1CacheSupported
      Attribute{81, model.shared_bytes_per_multiprocessor(), 624, 640},
      Attribute{82, kRegistersPerMultiprocessor, 632, 648},
      Attribute{83, 1, 636, 652},  // managedMemory
      Attribute{87, 2, 0, 668},    // singleToDoublePrecisionPerfRatio
      Attribute{89, 1, 656, 676},  // concurrentManagedAccess
      Attribute{90, 1, 660, 680},  // computePreemptionSupported
      Attribute{91, 1, 664, 684},  // canUseHostPointerForRegisteredMem
      Attribute{95, 1, 668, 688},  // cooperativeLaunch
      Attribute{97, model.max_shared_bytes(), 672, 696},
      Attribute{99, 1, 704, 728},  // hostRegisterSupported
      Attribute{106, model.blocks_per_multiprocessor, 688, 712},
      Attribute{108, model.l2_cache_bytes() / 4 * 3, 600, 620},  // persistingL2CacheMaxSize
      Attribute{109, 134'213'632, 692, 716},                     // accessPolicyMaxWindowSize
      Attribute{111, kReservedSharedBytes, 696, 720},
      Attribute{115, 1, 720, 744},            // memoryPoolsSupported
      Attribute{120, from_hopper, 748, 772},  // clusterLaunch
      Attribute{127, from_hopper, 0, 0}};     // tensor maps
}

constexpr int kLastAttribute = 147;
constexpr size_t kGlobalMemoryOffset = 288;
constexpr int kDriverVersion = 13000;

/// By cudaLimit.
std::array<size_t, 7> device_limits{1024, 1U << 20U, 8U << 20U, 2, 2048, 64, 0};
unsigned device_flags = 0;

Error write_properties(char* properties, int device, size_t bytes, size_t Attribute::* offset) {
  if (properties == nullptr) return Error::invalid_value;
  if (device != 0) return Error::invalid_device;
  std::memset(properties, 0, bytes);
  const DeviceModel& model = device_model();
  const uint64_t memory_bytes = model.memory_bytes();
  model.name.copy(properties, model.name.size());
  std::memcpy(properties + kGlobalMemoryOffset, &memory_bytes, sizeof memory_bytes);
  for (const Attribute& attribute : attributes_of(model)) {
    if (attribute.*offset != 0)
      std::memcpy(properties + attribute.*offset, &attribute.value, sizeof(int));
  }
  return Error::success;
}

}  // namespace

KFEMU_ENTRY Error cudaGetDeviceProperties(char* properties, int device) {
  return query([&] { return write_properties(properties, device, 1008, &Attribute::offset_13); });
}

/// CUDA 12's headers give cudaGetDeviceProperties this name.
KFEMU_ENTRY Error cudaGetDeviceProperties_v2(char* properties, int device) {
  return query([&] { return write_properties(properties, device, 1032, &Attribute::offset_12); });
}

KFEMU_ENTRY Error cudaDeviceGetAttribute(int* value, int id, int device) {
  return query([&] {
    if (device != 0) return Error::invalid_device;
    if (id < 1 || id > kLastAttribute) return Error::invalid_value;
    const auto attributes = attributes_of(device_model());
    const auto* found = std::ranges::find(attributes, id, &Attribute::id);
    return give(value, found == attributes.end() ? 0 : found->value);
  });
}

KFEMU_ENTRY Error cudaGetDeviceCount(int* count) {
  return query([&] {
    const Error error = find_device();
    return give(count, error == Error::success ? 1 : 0) == Error::success ? error
                                                                          : Error::invalid_value;
  });
}

KFEMU_ENTRY Error cudaGetDevice(int* device) {
  return query([&] { return give(device, 0); });
}

KFEMU_ENTRY Error cudaSetDevice(int device) {
  return query([&] { return device == 0 ? Error::success : Error::invalid_device; });
}
KFEMU_ALIAS(cudaInitDevice, cudaSetDevice);

KFEMU_ENTRY Error cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return query([&] { return device == 0 && peer == 0 ? give(can, 0) : Error::invalid_device; });
}

/// The runtime's own version is in version.cpp.
KFEMU_ENTRY Error cudaDriverGetVersion(int* version) {
  return query([&] { return give(version, kDriverVersion); });
}

KFEMU_ENTRY Error cudaDeviceGetPCIBusId(char* id, int size, int device) {
  return query(
      [&] { return device == 0 ? give_text(id, size, "0000:00:00.0") : Error::invalid_device; });
}

KFEMU_ENTRY Error cudaSetDeviceFlags(unsigned flags) {
  return query([&] { return give(&device_flags, flags); });
}

KFEMU_ENTRY Error cudaGetDeviceFlags(unsigned* flags) {
  return query([&] { return give(flags, device_flags); });
}

KFEMU_ENTRY Error cudaDeviceSetLimit(unsigned limit, size_t value) {
  return entry([&] {
    return limit < device_limits.size() ? give(&device_limits[limit], value)
                                        : Error::unsupported_limit;
  });
}

KFEMU_ENTRY Error cudaDeviceGetLimit(size_t* value, unsigned limit) {
  return entry([&] {
    return limit < device_limits.size() ? give(value, device_limits[limit])
                                        : Error::unsupported_limit;
  });
}

/// Caches and profilers change no result.
KFEMU_ENTRY Error cudaCtxResetPersistingL2Cache() {
  return entry([] { return Error::success; });
}
KFEMU_ALIAS(cudaDeviceSetCacheConfig, cudaCtxResetPersistingL2Cache);
KFEMU_ALIAS(cudaDeviceSetSharedMemConfig, cudaCtxResetPersistingL2Cache);
KFEMU_ALIAS(cudaProfilerStart, cudaCtxResetPersistingL2Cache);
KFEMU_ALIAS(cudaProfilerStop, cudaCtxResetPersistingL2Cache);

}  // namespace kernfuzz::emulator
