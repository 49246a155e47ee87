// What the host can ask or set about a kernel.
#include "emulator/runtime/kernel_attributes.hpp"

#include <algorithm>

#include "emulator/limits.hpp"
#include "emulator/runtime/registry.hpp"

namespace kernfuzz::emulator {

namespace {

/// PTX does not say how many ptxas will use. With this many, registers never limit occupancy.
constexpr int kRegistersPerThread = 32;
constexpr int kClusterWidthAttribute = 11;  // and then its height and depth
constexpr int kNonPortableClustersAttribute = 14;
constexpr int kClusterPolicyAttribute = 15;

template <typename Body>
Error with_kernel(const void* function, const Body& body) {
  return entry([&] {
    RegisteredKernel* kernel = find_kernel(function);
    return kernel == nullptr ? Error::invalid_device_function : body(*kernel);
  });
}

}  // namespace

KFEMU_ENTRY Error cudaFuncGetAttributes(FunctionAttributes* attributes, const void* function) {
  return with_kernel(function, [&](const RegisteredKernel& kernel) {
    const KernelInfo& info = kernel.info;
    return give(attributes,
                FunctionAttributes{
                    .shared_bytes = info.static_shared_bytes,
                    .local_bytes = info.local_bytes,
                    .max_threads = static_cast<int>(info.max_threads),
                    .registers = kRegistersPerThread,
                    .ptx_version = info.arch,
                    .binary_version = std::max(info.arch, device_model().capability),
                    .max_dynamic_shared_bytes = static_cast<int>(kernel.max_dynamic_shared()),
                    .carveout = kernel.carveout,
                    .required_cluster = info.required_cluster.value_or(kernel.cluster),
                    .allows_large_clusters = kernel.allows_large_clusters ? 1 : 0});
  });
}

KFEMU_ENTRY Error cudaFuncSetAttribute(const void* function, int attribute, int value) {
  return with_kernel(function, [&](RegisteredKernel& kernel) {
    if (attribute == kMaxDynamicSharedAttribute) {
      if (value < 0 || value + kernel.info.static_shared_bytes > device_model().max_shared_bytes())
        return Error::invalid_value;
      kernel.max_shared_bytes = value;
      return Error::success;
    }
    if (attribute == kNonPortableClustersAttribute)
      return give(&kernel.allows_large_clusters, value != 0);
    if (attribute >= kClusterWidthAttribute && attribute < kNonPortableClustersAttribute)
      return give(&kernel.cluster.at(attribute - kClusterWidthAttribute), value);
    if (attribute == kClusterPolicyAttribute) return Error::success;  // it only places blocks
    if (attribute != kCarveoutAttribute || value < -1 || value > 100) return Error::invalid_value;
    kernel.carveout = value;
    return Error::success;
  });
}

KFEMU_ENTRY Error cudaKernelSetAttributeForDevice(const void* kernel, int attribute, int value,
                                                  int device) {
  if (device != 0) return query([] { return Error::invalid_device; });
  return cudaFuncSetAttribute(kernel, attribute, value);
}

KFEMU_ENTRY Error cudaFuncSetCacheConfig(const void* function, int /*preference*/) {
  return with_kernel(function, [](const RegisteredKernel&) { return Error::success; });
}
KFEMU_ALIAS(cudaFuncSetSharedMemConfig, cudaFuncSetCacheConfig);

KFEMU_ENTRY Error cudaFuncGetName(const char** name, const void* function) {
  return with_kernel(
      function, [&](const RegisteredKernel& kernel) { return give(name, kernel.name.c_str()); });
}

KFEMU_ENTRY Error cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset,
                                       size_t* bytes) {
  return with_kernel(function, [&](const RegisteredKernel& kernel) {
    if (index >= kernel.info.parameter_bytes.size()) return Error::invalid_value;
    give(bytes, kernel.info.parameter_bytes[index]);
    return give(offset, kernel.info.parameter_offsets[index]);
  });
}

KFEMU_ENTRY Error cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                                int threads, size_t shared_bytes) {
  return with_kernel(function, [&](const RegisteredKernel& kernel) {
    if (threads <= 0) return Error::invalid_value;
    return give(blocks, kernel.resident_blocks(threads, shared_bytes));
  });
}
// Its flag concerns caching alone.
KFEMU_ALIAS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
            cudaOccupancyMaxActiveBlocksPerMultiprocessor);

KFEMU_ENTRY Error cudaOccupancyAvailableDynamicSMemPerBlock(size_t* shared_bytes,
                                                            const void* function, int blocks,
                                                            int threads) {
  return with_kernel(function, [&](const RegisteredKernel& kernel) {
    if (blocks <= 0 || threads <= 0 ||
        kernel.resident_blocks(threads, 0) < static_cast<uint64_t>(blocks))
      return Error::invalid_value;
    const uint32_t share = device_model().shared_bytes_per_multiprocessor() / kSharedUnitBytes /
                           blocks * kSharedUnitBytes;
    return give(shared_bytes,
                std::min(share - kReservedSharedBytes - kernel.info.static_shared_bytes,
                         kernel.max_dynamic_shared()));
  });
}

}  // namespace kernfuzz::emulator
