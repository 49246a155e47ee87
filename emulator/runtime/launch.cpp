// Every route to a launch, and what the host can ask or set about a kernel.
#include <algorithm>

#include "emulator/limits.hpp"
#include "emulator/runtime/registry.hpp"

namespace kernfuzz::emulator {

/// cudaLaunchAttribute.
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
  std::array<int, 22> rest;
};

namespace {

constexpr int kCooperativeAttribute = 2;
constexpr int kClusterDimensionAttribute = 4;
constexpr int kMaxDynamicSharedAttribute = 8;
constexpr int kCarveoutAttribute = 9;
/// PTX does not say how many ptxas will use. With this many, registers never limit occupancy.
constexpr int kRegistersPerThread = 32;

/// Those of `<<<>>>` whose arguments are being evaluated, which may launch kernels themselves.
thread_local std::vector<LaunchConfig> pending_configs;

uint32_t max_dynamic_shared(const RegisteredKernel& kernel) {
  return kernel.max_shared_bytes.value_or(
      kDefaultSharedBytes - std::min(kDefaultSharedBytes, kernel.info.static_shared_bytes));
}

uint64_t resident_blocks(const RegisteredKernel& kernel, uint64_t threads, size_t shared_bytes) {
  if (threads > kMaxThreadsPerBlock || shared_bytes > max_dynamic_shared(kernel)) return 0;
  return blocks_per_multiprocessor(threads, kernel.info.static_shared_bytes + shared_bytes);
}

bool has_valid_shape(const LaunchConfig& config) {
  return why_invalid_shape(config.grid, config.block).empty();
}

Error refuse_cooperative(uint64_t blocks, uint64_t resident) {
  runtime().device.stop(
      Fault{FaultKind::invalid_launch, "a cooperative launch has " + std::to_string(blocks) +
                                           " blocks, and only " + std::to_string(resident) +
                                           " fit on the device at once"});
  return Error::cooperative_launch_too_large;
}

Error launch_kernel(const void* function, const LaunchConfig& config, bool cooperative,
                    void** arguments) {
  const RegisteredKernel* kernel = find_kernel(function);
  if (kernel == nullptr) return Error::invalid_device_function;
  if (cooperative && has_valid_shape(config)) {
    const uint64_t resident =
        kMultiprocessors * resident_blocks(*kernel, volume(config.block), config.shared_bytes);
    if (resident > 0 && volume(config.grid) > resident)
      return refuse_cooperative(volume(config.grid), resident);
  }
  const Launch launch{config.grid, config.block,
                      static_cast<uint32_t>(std::min<size_t>(config.shared_bytes, UINT32_MAX)),
                      kernel->max_shared_bytes, cooperative};
  if (runtime().device.launch(kernel->module, kernel->name, launch, arguments) != Outcome::rejected)
    return Error::success;
  return has_valid_shape(config) ? Error::invalid_value : Error::invalid_configuration;
}

template <typename Body>
Error with_kernel(const void* function, const Body& body) {
  return entry([&] {
    RegisteredKernel* kernel = find_kernel(function);
    return kernel == nullptr ? Error::invalid_device_function : body(*kernel);
  });
}

}  // namespace

KFEMU_ENTRY unsigned __cudaPushCallConfiguration(Dim3 grid, Dim3 block, size_t shared_bytes,
                                                 void* stream) {
  pending_configs.push_back({grid, block, shared_bytes, stream});
  return 0;
}

KFEMU_ENTRY Error __cudaPopCallConfiguration(Dim3* grid, Dim3* block, size_t* shared_bytes,
                                             void** stream) {
  if (pending_configs.empty()) return query([] { return Error::missing_configuration; });
  const LaunchConfig& config = pending_configs.back();
  *grid = config.grid;
  *block = config.block;
  *shared_bytes = config.shared_bytes;
  *stream = config.stream;
  pending_configs.pop_back();
  return Error::success;
}

KFEMU_ENTRY Error cudaLaunchKernel(const void* function, Dim3 grid, Dim3 block, void** arguments,
                                   size_t shared_bytes, void* /*stream*/) {
  return entry(
      [&] { return launch_kernel(function, {grid, block, shared_bytes}, false, arguments); });
}
KFEMU_ALIAS(cudaLaunchKernel_ptsz, cudaLaunchKernel);
KFEMU_ALIAS(__cudaLaunchKernel, cudaLaunchKernel);
KFEMU_ALIAS(__cudaLaunchKernel_ptsz, cudaLaunchKernel);

KFEMU_ENTRY Error cudaLaunchCooperativeKernel(const void* function, Dim3 grid, Dim3 block,
                                              void** arguments, size_t shared_bytes,
                                              void* /*stream*/) {
  return entry(
      [&] { return launch_kernel(function, {grid, block, shared_bytes}, true, arguments); });
}
KFEMU_ALIAS(cudaLaunchCooperativeKernel_ptsz, cudaLaunchCooperativeKernel);

KFEMU_ENTRY Error cudaLaunchKernelExC(const LaunchConfig* config, const void* function,
                                      void** arguments) {
  return entry([&] {
    if (config == nullptr) return Error::invalid_value;
    bool cooperative = false;
    // The other attributes change only when and where blocks run.
    for (const auto& [id, value] : std::span(config->attributes, config->attribute_count)) {
      if (id == kCooperativeAttribute) cooperative = value[0] != 0;
      if (id == kClusterDimensionAttribute && volume({value[0], value[1], value[2]}) > 1)
        return lack("cudaLaunchKernelExC was asked for thread block clusters, which need sm_90");
    }
    return launch_kernel(function, *config, cooperative, arguments);
  });
}
KFEMU_ALIAS(cudaLaunchKernelExC_ptsz, cudaLaunchKernelExC);

KFEMU_ENTRY Error cudaFuncGetAttributes(FunctionAttributes* attributes, const void* function) {
  return with_kernel(function, [&](const RegisteredKernel& kernel) {
    const KernelInfo& info = kernel.info;
    return give(attributes, FunctionAttributes{.shared_bytes = info.static_shared_bytes,
                                               .local_bytes = info.local_bytes,
                                               .max_threads = static_cast<int>(info.max_threads),
                                               .registers = kRegistersPerThread,
                                               .ptx_version = info.arch,
                                               .binary_version = std::max(info.arch, kArch),
                                               .max_dynamic_shared_bytes =
                                                   static_cast<int>(max_dynamic_shared(kernel)),
                                               .carveout = kernel.carveout});
  });
}

KFEMU_ENTRY Error cudaFuncSetAttribute(const void* function, int attribute, int value) {
  return with_kernel(function, [&](RegisteredKernel& kernel) {
    if (attribute == kMaxDynamicSharedAttribute) {
      if (value < 0 || value + kernel.info.static_shared_bytes > kMaxSharedBytes)
        return Error::invalid_value;
      kernel.max_shared_bytes = value;
      return Error::success;
    }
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

KFEMU_ENTRY Error cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                                int threads, size_t shared_bytes) {
  return with_kernel(function, [&](const RegisteredKernel& kernel) {
    if (threads <= 0) return Error::invalid_value;
    return give(blocks, resident_blocks(kernel, threads, shared_bytes));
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
        resident_blocks(kernel, threads, 0) < static_cast<uint64_t>(blocks))
      return Error::invalid_value;
    const uint32_t share =
        kSharedBytesPerMultiprocessor / kSharedUnitBytes / blocks * kSharedUnitBytes;
    return give(shared_bytes,
                std::min(share - kReservedSharedBytes - kernel.info.static_shared_bytes,
                         max_dynamic_shared(kernel)));
  });
}

}  // namespace kernfuzz::emulator
