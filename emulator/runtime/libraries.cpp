// Device code that a program loads as it runs. The driver's modules and libraries are these too.
#include <algorithm>
#include <fstream>
#include <iterator>

#include "emulator/runtime/image.hpp"
#include "emulator/runtime/registry.hpp"

namespace kernfuzz::emulator {
namespace {

std::map<const DeviceCode*, std::unique_ptr<DeviceCode>>& loaded_libraries() {
  // Never destroyed, as `runtime()`.
  static auto* const all = new std::map<const DeviceCode*, std::unique_ptr<DeviceCode>>;
  return *all;
}

/// The image need not outlast the call. If it has no PTX, that is said when a kernel is needed.
Error load_library(DeviceCode** result, const void* image) {
  if (result == nullptr || image == nullptr) return Error::invalid_value;
  if (!is_image(image)) return Error::invalid_image;
  auto code = std::make_unique<DeviceCode>();
  try {
    code->module = runtime().device.load(ptx_of_image(image));
  } catch (const Unsupported& obstacle) {
    code->obstacle = obstacle.what();
  }
  *result = code.get();
  loaded_libraries()[*result] = std::move(code);
  return Error::success;
}

template <typename Body>
Error with_library(const DeviceCode* library, const Body& body) {
  return query([&] {
    const auto found = loaded_libraries().find(library);
    return found == loaded_libraries().end() ? Error::invalid_resource_handle
                                             : body(*found->second);
  });
}

}  // namespace

/// These two are given options too, for a compiler that does not run. Loading goes on after a
/// fault, since launchers that load once would not try again in the next call.
KFEMU_ENTRY Error cudaLibraryLoadData(DeviceCode** result, const void* image) {
  return query([&] { return load_library(result, image); });
}

KFEMU_ENTRY Error cudaLibraryLoadFromFile(DeviceCode** result, const char* path) {
  return query([&] {
    if (path == nullptr) return Error::invalid_value;
    std::ifstream file(path, std::ios::binary);
    if (!file) return Error::file_not_found;
    const std::string image(std::istreambuf_iterator<char>(file), {});
    return load_library(result, image.c_str());
  });
}

KFEMU_ENTRY Error cudaLibraryUnload(const DeviceCode* library) {
  return with_library(library, [&](const DeviceCode& code) {
    unregister_symbols(code);
    loaded_libraries().erase(library);
    return Error::success;
  });
}

KFEMU_ENTRY Error cudaLibraryGetKernel(const void** kernel, const DeviceCode* library,
                                       const char* name) {
  return with_library(library, [&](DeviceCode& code) {
    if (name == nullptr) return Error::invalid_value;
    if (code.obstacle.empty() &&
        std::ranges::count(runtime().device.kernels(code.module), name) == 0)
      return Error::not_found;
    return give(kernel, register_kernel(code, name));
  });
}

KFEMU_ENTRY Error cudaLibraryGetKernelCount(unsigned* count, const DeviceCode* library) {
  return with_library(library, [&](DeviceCode& code) {
    return give(count, runtime().device.kernels(code.load()).size());
  });
}

KFEMU_ENTRY Error cudaLibraryEnumerateKernels(const void** kernels, unsigned most,
                                              const DeviceCode* library) {
  return with_library(library, [&](DeviceCode& code) {
    if (kernels == nullptr) return Error::invalid_value;
    const std::vector<std::string> names = runtime().device.kernels(code.load());
    for (size_t i = 0; i < std::min<size_t>(most, names.size()); ++i)
      kernels[i] = register_kernel(code, names[i]);
    return Error::success;
  });
}

/// Either result may be left out.
KFEMU_ENTRY Error cudaLibraryGetGlobal(void** address, size_t* bytes, const DeviceCode* library,
                                       const char* name) {
  return with_library(library, [&](DeviceCode& code) {
    if (name == nullptr || (address == nullptr && bytes == nullptr)) return Error::invalid_value;
    const std::span<std::byte> variable = runtime().device.variable(code.load(), name);
    if (variable.empty()) return Error::not_found;
    give(address, variable.data());
    give(bytes, variable.size());
    return Error::success;
  });
}
KFEMU_ALIAS(cudaLibraryGetManaged, cudaLibraryGetGlobal);

}  // namespace kernfuzz::emulator
