// In place of host_memory.cpp, for a plugin with CUDA code.
#include <dlfcn.h>
#include <kernfuzz/abi.h>

#include <algorithm>
#include <stdexcept>
#include <string>

// == cuda_memory
[[maybe_unused]] constexpr DLDevice kDevice{kDLCUDA, 0};

template <typename... Arguments>
void cuda(const std::string& function, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) throw std::runtime_error("there is no GPU; see the head of this file");
  const int error =
      reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, function.c_str()))(arguments...);
  if (error != 0) throw std::runtime_error(function + " gave CUDA error " + std::to_string(error));
}

// Managed memory, with a margin in which stray writes show. With `guard_after` there is none, so
// that the emulator or compute-sanitizer sees an access past its end.
char* allocate(int64_t& size, bool guard_after) {
  static void* context = nullptr;
  if (context == nullptr) {
    cuda("cuInit", 0);
    cuda("cuDevicePrimaryCtxRetain", &context, 0);
    cuda("cuCtxSetCurrent", context);
  }
  size = guard_after ? std::max<int64_t>(size, 1) : size + 4096;
  char* start = nullptr;
  cuda("cuMemAllocManaged", &start, size, 1);
  return start;
}

void read_memory(void* copy, const void* address, size_t size) {
  cuda("cuCtxSynchronize");
  if (size > 0) cuda("cuMemcpy", copy, address, size);
}
