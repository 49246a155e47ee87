// The driver's launches, and its questions about kernels.
#include "emulator/driver/driver.hpp"
#include "emulator/runtime/kernel_attributes.hpp"
#include "emulator/runtime/launch.hpp"
#include "emulator/runtime/registry.hpp"

namespace kernfuzz::emulator {

/// CUlaunchConfig.
struct DriverLaunchConfig {
  Dim3 grid;
  Dim3 block;
  unsigned shared_bytes;
  void* stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

namespace {

constexpr int kLastFunctionAttribute = 15;
constexpr int kLazyLoading = 2;

/// The driver has fewer kinds of error than the runtime.
Error as_drivers(Error error) {
  if (error == Error::invalid_configuration) return Error::invalid_value;
  return error == Error::invalid_device_function ? Error::invalid_resource_handle : error;
}

LaunchConfig as_runtimes(const DriverLaunchConfig& config) {
  const auto& [grid, block, shared_bytes, stream, attributes, count] = config;
  return {grid, block, shared_bytes, stream, attributes, count};
}

/// `extra` has pairs of a key and a value, which give one buffer with all the parameters.
std::optional<std::vector<void*>> unpacked(void* const* extra, const KernelInfo& info) {
  constexpr uintptr_t kBufferKey = 1;
  constexpr uintptr_t kSizeKey = 2;
  char* buffer = nullptr;
  size_t size = 0;
  for (; extra[0] != nullptr; extra += 2) {
    const auto key = reinterpret_cast<uintptr_t>(extra[0]);
    if (key == kBufferKey) buffer = static_cast<char*>(extra[1]);
    if (key == kSizeKey) size = *static_cast<const size_t*>(extra[1]);
  }
  std::vector<void*> arguments;
  for (size_t i = 0; i < info.parameter_bytes.size(); ++i) {
    if (buffer == nullptr || info.parameter_offsets[i] + info.parameter_bytes[i] > size)
      return std::nullopt;
    arguments.push_back(buffer + info.parameter_offsets[i]);
  }
  return arguments;
}

Error launch_for_driver(const void* function, const LaunchConfig& config, bool cooperative,
                        void** arguments, void* const* extra) {
  const auto launch = [&] {
    const RegisteredKernel* kernel = find_kernel(function);
    if (kernel == nullptr || extra == nullptr)
      return launch_kernel(function, config, cooperative, arguments);
    auto pointers = unpacked(extra, kernel->info);
    if (arguments != nullptr || !pointers) return Error::invalid_value;
    return launch_kernel(function, config, cooperative, pointers->data());
  };
  return driver_call([&] { return as_drivers(entry(launch)); });
}

}  // namespace

KFEMU_ENTRY Error cuLaunchKernel(const void* function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, void* /*stream*/,
                                 void** arguments, void** extra) {
  const LaunchConfig config{{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes};
  return launch_for_driver(function, config, false, arguments, extra);
}

KFEMU_ENTRY Error cuLaunchCooperativeKernel(const void* function, unsigned grid_x, unsigned grid_y,
                                            unsigned grid_z, unsigned block_x, unsigned block_y,
                                            unsigned block_z, unsigned shared_bytes,
                                            void* /*stream*/, void** arguments) {
  const LaunchConfig config{{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes};
  return launch_for_driver(function, config, true, arguments, nullptr);
}

KFEMU_ENTRY Error cuLaunchKernelEx(const DriverLaunchConfig* config, const void* function,
                                   void** arguments, void** extra) {
  if (config == nullptr) return Error::invalid_value;
  return launch_for_driver(function, as_runtimes(*config), false, arguments, extra);
}

KFEMU_ENTRY Error cuOccupancyMaxActiveClusters(int* clusters, const void* function,
                                               const DriverLaunchConfig* config) {
  if (config == nullptr) return Error::invalid_value;
  const LaunchConfig launch = as_runtimes(*config);
  return driver_call(
      [&] { return as_drivers(cudaOccupancyMaxActiveClusters(clusters, function, &launch)); });
}

KFEMU_ENTRY Error cuOccupancyMaxPotentialClusterSize(int* blocks, const void* function,
                                                     const DriverLaunchConfig* config) {
  if (config == nullptr) return Error::invalid_value;
  const LaunchConfig launch = as_runtimes(*config);
  return driver_call(
      [&] { return as_drivers(cudaOccupancyMaxPotentialClusterSize(blocks, function, &launch)); });
}

/// cuKernelGetAttribute is this too, with a device after the kernel.
KFEMU_ENTRY Error cuFuncGetAttribute(int* value, int attribute, const void* function) {
  return driver_call([&] {
    FunctionAttributes all{};
    if (const Error error = cudaFuncGetAttributes(&all, function); error != Error::success)
      return as_drivers(error);
    // In the order of CUfunction_attribute.
    const std::array<int, kLastFunctionAttribute + 1> values{
        all.max_threads,
        static_cast<int>(all.shared_bytes),
        static_cast<int>(all.const_bytes),
        static_cast<int>(all.local_bytes),
        all.registers,
        all.ptx_version,
        all.binary_version,
        all.cache_mode,
        all.max_dynamic_shared_bytes,
        all.carveout,
        all.cluster_must_be_set,
        static_cast<int>(all.required_cluster[0]),
        static_cast<int>(all.required_cluster[1]),
        static_cast<int>(all.required_cluster[2]),
        all.allows_large_clusters,
        all.cluster_policy};
    return attribute < 0 || attribute > kLastFunctionAttribute ? Error::invalid_value
                                                               : give(value, values[attribute]);
  });
}

KFEMU_ENTRY Error cuKernelSetAttribute(int attribute, int value, const void* kernel, int device) {
  return driver_call([&] {
    return as_drivers(cudaKernelSetAttributeForDevice(kernel, attribute, value, device));
  });
}

KFEMU_ENTRY Error cuFuncSetAttribute(const void* function, int attribute, int value) {
  return cuKernelSetAttribute(attribute, value, function, 0);
}

KFEMU_ENTRY Error cuModuleGetLoadingMode(int* mode) { return give(mode, kLazyLoading); }

}  // namespace kernfuzz::emulator
