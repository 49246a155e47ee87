#pragma once

#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {

/// cudaFuncAttributes, which has one size in CUDA 12 and 13.
struct FunctionAttributes {
  size_t shared_bytes;
  size_t const_bytes;
  size_t local_bytes;
  int max_threads;
  int registers;
  int ptx_version;
  int binary_version;
  int cache_mode;
  int max_dynamic_shared_bytes;
  int carveout;
  int cluster_must_be_set;
  Dim3 required_cluster;
  int cluster_policy;
  int allows_large_clusters;
  std::array<int, 16> rest;
};

/// Of cudaFuncAttribute and CUfunction_attribute alike.
inline constexpr int kMaxDynamicSharedAttribute = 8;
inline constexpr int kCarveoutAttribute = 9;

KFEMU_ENTRY Error cudaFuncGetAttributes(FunctionAttributes* attributes, const void* function);
KFEMU_ENTRY Error cudaKernelSetAttributeForDevice(const void* kernel, int attribute, int value,
                                                  int device);

}  // namespace kernfuzz::emulator
