#pragma once

#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {

/// cudaLaunchAttribute and CUlaunchAttribute.
struct LaunchAttribute {
  int id;
  alignas(8) std::array<uint32_t, 16> value;
};

/// cudaLaunchConfig_t.
struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  size_t shared_bytes;
  void* stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

/// `function` is a kernel's handle. An attribute of `config` outranks `cooperative`.
Error launch_kernel(const void* function, const LaunchConfig& config, bool cooperative,
                    void** arguments);

KFEMU_ENTRY Error cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                                 const LaunchConfig* config);
KFEMU_ENTRY Error cudaOccupancyMaxPotentialClusterSize(int* blocks, const void* function,
                                                       const LaunchConfig* config);

}  // namespace kernfuzz::emulator
