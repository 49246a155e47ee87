// The GPUs that can be emulated. The harness includes this too, and Python asks the library.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace kernfuzz::emulator {

/// The driver's own part of each block's shared memory.
inline constexpr uint32_t kReservedSharedBytes = 1024;

inline constexpr int kAda = 89;
inline constexpr int kHopper = 90;

struct DeviceModel {
  std::string_view arch;    ///< As `--arch` takes it.
  std::string_view target;  ///< What compilers are given, for all of this GPU's instructions.
  std::string_view name;
  int capability;
  uint32_t multiprocessors;
  uint32_t threads_per_multiprocessor;
  uint32_t blocks_per_multiprocessor;
  uint32_t shared_kib_per_multiprocessor;
  uint32_t memory_gib;
  uint32_t l2_cache_mib;
  uint32_t clock_khz;
  uint32_t memory_clock_khz;
  uint32_t memory_bus_bits;

  constexpr uint32_t shared_bytes_per_multiprocessor() const {
    return shared_kib_per_multiprocessor * 1024;
  }
  /// For a block whose kernel has asked for it.
  constexpr uint32_t max_shared_bytes() const {
    return shared_bytes_per_multiprocessor() - kReservedSharedBytes;
  }
  constexpr uint64_t memory_bytes() const { return uint64_t{memory_gib} << 30U; }
  constexpr uint32_t l2_cache_bytes() const { return l2_cache_mib << 20U; }
};

/// The first is the default.
// clang-format off
inline constexpr std::array<DeviceModel, 4> kDeviceModels{{
    {"sm_80",  "sm_80",   "emulated A100",  80, 108, 2048, 32, 164,  40,  40, 1'410'000, 1'215'000, 5120},
    {"sm_89",  "sm_89",   "emulated L40S",  89, 142, 1536, 24, 100,  48,  96, 2'520'000, 9'001'000,  384},
    {"sm_90",  "sm_90a",  "emulated H100",  90, 132, 2048, 32, 228,  80,  50, 1'980'000, 2'619'000, 5120},
    {"sm_100", "sm_100a", "emulated B200", 100, 148, 2048, 32, 228, 180, 126, 1'965'000, 3'996'000, 7680},
}};
// clang-format on

/// Null if no such GPU is emulated.
constexpr const DeviceModel* device_model_of(std::string_view arch) {
  for (const DeviceModel& model : kDeviceModels) {
    if (model.arch == arch) return &model;
  }
  return nullptr;
}

}  // namespace kernfuzz::emulator
