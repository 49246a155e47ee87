// The runtime's routes to a launch.
#include "emulator/runtime/launch.hpp"

#include <algorithm>

#include "emulator/limits.hpp"
#include "emulator/runtime/registry.hpp"

namespace kernfuzz::emulator {

namespace {

constexpr int kCooperativeAttribute = 2;
constexpr int kClusterDimensionAttribute = 4;

/// Those of `<<<>>>` whose arguments are being evaluated, which may launch kernels themselves.
thread_local std::vector<LaunchConfig> pending_configs;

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

/// Empty if neither the launch nor the kernel's attributes give one.
std::optional<Dim3> cluster_of(const RegisteredKernel& kernel, const LaunchConfig& config) {
  Dim3 sizes = kernel.cluster;
  for (const auto& [id, value] : std::span(config.attributes, config.attribute_count)) {
    if (id == kClusterDimensionAttribute) sizes = {value[0], value[1], value[2]};
  }
  return sizes == Dim3{} ? std::nullopt : std::optional(sizes);
}

/// `count(kernel)` is the answer to a question about a kernel's clusters.
template <typename Count>
Error ask_about_clusters(int* answer, const void* function, const LaunchConfig* config,
                         Count count) {
  return entry([&] {
    const RegisteredKernel* kernel = find_kernel(function);
    if (kernel == nullptr) return Error::invalid_device_function;
    if (config == nullptr) return Error::invalid_value;
    return give(answer, device_model().capability < kHopper ? 0 : count(*kernel));
  });
}

}  // namespace

Error launch_kernel(const void* function, const LaunchConfig& config, bool cooperative,
                    void** arguments) {
  // Attributes other than this and the cluster change only when and where blocks run.
  for (const auto& [id, value] : std::span(config.attributes, config.attribute_count)) {
    if (id == kCooperativeAttribute) cooperative = value[0] != 0;
  }
  const RegisteredKernel* kernel = find_kernel(function);
  if (kernel == nullptr) return Error::invalid_device_function;
  if (arguments == nullptr && !kernel->info.parameter_bytes.empty()) return Error::invalid_value;
  if (cooperative && has_valid_shape(config)) {
    const uint64_t resident = device_model().multiprocessors *
                              kernel->resident_blocks(volume(config.block), config.shared_bytes);
    if (resident > 0 && volume(config.grid) > resident)
      return refuse_cooperative(volume(config.grid), resident);
  }
  const Launch launch{config.grid,
                      config.block,
                      static_cast<uint32_t>(std::min<size_t>(config.shared_bytes, UINT32_MAX)),
                      kernel->max_shared_bytes,
                      cooperative,
                      cluster_of(*kernel, config),
                      kernel->allows_large_clusters};
  if (runtime().device.launch(kernel->module, kernel->name, launch, arguments) != Outcome::rejected)
    return Error::success;
  return has_valid_shape(config) ? Error::invalid_value : Error::invalid_configuration;
}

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
    return config == nullptr ? Error::invalid_value
                             : launch_kernel(function, *config, false, arguments);
  });
}
KFEMU_ALIAS(cudaLaunchKernelExC_ptsz, cudaLaunchKernelExC);

KFEMU_ENTRY Error cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                                 const LaunchConfig* config) {
  return ask_about_clusters(clusters, function, config, [&](const RegisteredKernel& kernel) {
    const Dim3 sizes =
        cluster_of(kernel, *config).value_or(kernel.info.required_cluster.value_or(Dim3{1, 1, 1}));
    const uint64_t threads = std::max<uint64_t>(volume(config->block), 1);
    return device_model().multiprocessors * kernel.resident_blocks(threads, config->shared_bytes) /
           std::max<uint64_t>(volume(sizes), 1);
  });
}

KFEMU_ENTRY Error cudaOccupancyMaxPotentialClusterSize(int* blocks, const void* function,
                                                       const LaunchConfig* config) {
  return ask_about_clusters(
      blocks, function, config, [](const RegisteredKernel& kernel) -> uint64_t {
        if (kernel.info.required_cluster) return volume(*kernel.info.required_cluster);
        return kernel.allows_large_clusters ? kMaxClusterBlocks : kPortableClusterBlocks;
      });
}

}  // namespace kernfuzz::emulator
