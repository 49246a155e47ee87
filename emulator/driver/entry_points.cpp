// Looking up the driver's functions by name.
#include <dlfcn.h>

#include "emulator/driver/driver.hpp"
#include "emulator/runtime/shared_objects.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr int kLookupSucceeded = 0;
constexpr int kSymbolNotFound = 1;

void* own_symbol(const std::string& name) {
  static void* const library = [] {
    Dl_info info{};
    dladdr(reinterpret_cast<const void*>(&the_context), &info);
    return dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }();
  return dlsym(library, name.c_str());
}

/// One function here serves every version of a name, but for these two, which gained an argument.
std::string versioned(const std::string& name, int version) {
  const bool is_later = (name == "cuGetProcAddress" && version >= 12000) ||
                        (name == "cuStreamGetCtx" && version >= 12050);
  return is_later ? name + "_v2" : name;
}

}  // namespace

/// A name that it does not know is no error: the result is null.
KFEMU_ENTRY Error cuGetProcAddress_v2(const char* name, void** function, int version,
                                      uint64_t /*flags*/, int* status) {
  if (name == nullptr || function == nullptr) return Error::invalid_value;
  const std::string_view text = name;
  const bool is_drivers = text.size() > 2 && text.starts_with("cu") && text[2] < 'a';
  *function = is_drivers ? own_symbol(versioned(name, version)) : nullptr;
  give(status, *function != nullptr ? kLookupSucceeded : kSymbolNotFound);
  return Error::success;
}

KFEMU_ENTRY Error cuGetProcAddress(const char* name, void** function, int version, uint64_t flags) {
  const Error error = cuGetProcAddress_v2(name, function, version, flags, nullptr);
  return error == Error::success && *function == nullptr ? Error::not_found : error;
}

KFEMU_ENTRY Error cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                                   unsigned version, uint64_t flags, int* status) {
  return query([&] {
    return cuGetProcAddress_v2(name, function, static_cast<int>(version), flags, status);
  });
}
KFEMU_ALIAS(cudaGetDriverEntryPointByVersion_ptsz, cudaGetDriverEntryPointByVersion);

/// Only CUDA 12 has it.
KFEMU_ENTRY Error cudaGetDriverEntryPoint(const char* name, void** function, uint64_t flags,
                                          int* status) {
  return cudaGetDriverEntryPointByVersion(name, function, 12090, flags, status);
}
KFEMU_ALIAS(cudaGetDriverEntryPoint_ptsz, cudaGetDriverEntryPoint);

/// NVIDIA's own runtime asks for these tables, whose contents are not published.
KFEMU_ENTRY Error cuGetExportTable() {
  const std::string caller = shared_object_at(__builtin_return_address(0));
  return driver_call([&] {
    return stop_unsupported(
        "the driver's private tables (cuGetExportTable), which " + caller +
        " needs because NVIDIA's CUDA runtime is linked into it; if it is yours, build it "
        "with nvcc -cudart shared");
  });
}

}  // namespace kernfuzz::emulator
