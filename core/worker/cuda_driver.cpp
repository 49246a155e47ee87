// It uses no library but the standard one, since the allocator takes it into PyTorch's process.
#include "core/worker/cuda_driver.hpp"

#include <dlfcn.h>

namespace kernfuzz {
namespace {

// Of CUdevice_attribute.
constexpr int kMajorCapability = 75;
constexpr int kMinorCapability = 76;
constexpr int kVirtualMemorySupported = 102;

}  // namespace

void* driver_symbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) throw std::runtime_error("there is no CUDA driver (libcuda.so.1)");
  void* address = dlsym(library, name);
  if (address == nullptr) throw std::runtime_error(std::string("the CUDA driver has no ") + name);
  return address;
}

std::string driver_error_text(int code) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  const bool known =
      DriverCall<int, const char**>("cuGetErrorName").unchecked(code, &name) == 0 &&
      DriverCall<int, const char**>("cuGetErrorString").unchecked(code, &meaning) == 0;
  return known ? std::string(name) + " (" + meaning + ")" : "CUDA error " + std::to_string(code);
}

Gpu::Gpu() {
  driver.init(0);
  driver.get_device(&device, 0);
  std::array<char, 256> text{};
  driver.get_name(text.data(), static_cast<int>(text.size()) - 1, device);
  name = text.data();
  const auto attribute = [&](int which) {
    int value = 0;
    driver.get_attribute(&value, which, device);
    return value;
  };
  arch = "sm_" + std::to_string(attribute(kMajorCapability)) +
         std::to_string(attribute(kMinorCapability));
  has_virtual_memory = attribute(kVirtualMemorySupported) != 0;
}

}  // namespace kernfuzz
