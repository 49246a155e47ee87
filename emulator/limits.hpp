// What a launch may ask of a GPU. The limits that differ between GPUs are in device_model.hpp.
#pragma once

#include "emulator/device_model.hpp"
#include "emulator/report.hpp"

namespace kernfuzz::emulator {

inline constexpr uint32_t kWarpSize = 32;
inline constexpr uint32_t kMaxThreadsPerBlock = 1024;
inline constexpr uint32_t kRegistersPerMultiprocessor = 65536;
inline constexpr Dim3 kMaxBlock{1024, 1024, 64};
inline constexpr Dim3 kMaxGrid{2147483647, 65535, 65535};
/// For a block, unless its kernel has asked for more.
inline constexpr uint32_t kDefaultSharedBytes = 48 * 1024;
/// For a block, on the GPU that has the most.
inline constexpr uint32_t kMaxSharedBytes = kDeviceModels.back().max_shared_bytes();
/// Shared memory is allotted in multiples of this.
inline constexpr uint32_t kSharedUnitBytes = 128;

inline constexpr uint32_t kPortableClusterBlocks = 8;
inline constexpr uint32_t kMaxClusterBlocks = 16;

/// What a kernel's PTX says of its clusters.
struct ClusterDirectives {
  std::optional<Dim3> required;
  bool is_explicit = false;  ///< It must be given a size, here or by the launch.
  uint32_t most_blocks = kMaxClusterBlocks;
};

inline uint64_t volume(const Dim3& sizes) { return uint64_t{sizes[0]} * sizes[1] * sizes[2]; }

/// Empty if the device takes a grid of such blocks. `most_threads` is a kernel's own limit.
std::string why_invalid_shape(const Dim3& grid, const Dim3& block,
                              uint64_t most_threads = kMaxThreadsPerBlock);

/// How many blocks a multiprocessor holds at once. `shared_bytes` is static and dynamic, without
/// the reserved part. Registers are left out, as only ptxas knows how many a kernel takes.
uint64_t blocks_per_multiprocessor(const DeviceModel& model, uint64_t threads,
                                   uint64_t shared_bytes);

}  // namespace kernfuzz::emulator
