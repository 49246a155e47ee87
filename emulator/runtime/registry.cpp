#include "emulator/runtime/registry.hpp"

#include <algorithm>
#include <set>

#include "emulator/limits.hpp"
#include "emulator/runtime/image.hpp"
#include "emulator/runtime/shared_objects.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

struct Symbol {
  DeviceCode* code = nullptr;
  const char* name = nullptr;
  bool managed = false;  ///< Its host address is that of a pointer to it.
  std::optional<RegisteredKernel> kernel;
};

using Symbols = std::map<const void*, Symbol>;

Symbols& symbols() {
  static auto* const all = new Symbols;  // Never destroyed, as `runtime()`.
  return *all;
}

void add_symbol(const void* host_address, Symbol symbol) {
  const std::scoped_lock lock(runtime().mutex);
  // Every unit that uses a template kernel registers it, under one address.
  symbols().emplace(host_address, std::move(symbol));
}

/// As `DeviceCode::load`, with an error that says whose code it is.
int module_of(const Symbol& symbol) {
  try {
    return symbol.code->load();
  } catch (const Unsupported& obstacle) {
    const std::string library = shared_object_at(symbol.code->image);
    const char* hint =
        library.starts_with("libtorch")
            ? ". PyTorch's wheels have none; conda-forge's PyTorch for CUDA has, and so does a "
              "source build with TORCH_CUDA_ARCH_LIST=8.0+PTX"
            : "";
    throw Unsupported(text(kernel_name(symbol.name), library.empty() ? "" : ", in ", library, ": ",
                           obstacle.what(), hint));
  }
}

std::span<std::byte> variable_of(const Symbol& symbol) {
  return runtime().device.variable(module_of(symbol), symbol.name);
}

}  // namespace

int DeviceCode::load() {
  if (!obstacle.empty()) throw Unsupported(obstacle);
  if (module < 0) module = runtime().device.load(ptx_of_image(image));
  return module;
}

const void* register_kernel(DeviceCode& code, std::string name) {
  const std::string& kept = *code.kernel_names.insert(std::move(name)).first;
  add_symbol(&kept, {&code, kept.c_str()});
  return &kept;
}

void unregister_symbols(const DeviceCode& code) {
  std::erase_if(symbols(), [&](const auto& item) { return item.second.code == &code; });
}

std::vector<const void*> registered_images_of(const char* library) {
  const std::span<const std::byte> range = range_of_shared_object(library);
  std::set<const void*> images;
  for (const auto& [address, symbol] : symbols()) {
    const auto* image = static_cast<const std::byte*>(symbol.code->image);
    if (image >= range.data() && image < range.data() + range.size()) images.insert(image);
  }
  return {images.begin(), images.end()};
}

uint32_t RegisteredKernel::max_dynamic_shared() const {
  return max_shared_bytes.value_or(kDefaultSharedBytes -
                                   std::min(kDefaultSharedBytes, info.static_shared_bytes));
}

uint64_t RegisteredKernel::resident_blocks(uint64_t threads, size_t dynamic_shared_bytes) const {
  if (threads > kMaxThreadsPerBlock || dynamic_shared_bytes > max_dynamic_shared()) return 0;
  return blocks_per_multiprocessor(device_model(), threads,
                                   info.static_shared_bytes + dynamic_shared_bytes);
}

RegisteredKernel* find_kernel(const void* host_function) {
  const auto found = symbols().find(host_function);
  if (found == symbols().end()) return nullptr;
  Symbol& symbol = found->second;
  if (!symbol.kernel) {
    const int module = module_of(symbol);
    std::optional<KernelInfo> info = runtime().device.kernel(module, symbol.name);
    if (!info) return nullptr;
    symbol.kernel = RegisteredKernel{module, symbol.name, std::move(*info)};
  }
  return &*symbol.kernel;
}

std::span<std::byte> find_variable(const void* host_variable) {
  const auto found = symbols().find(host_variable);
  if (found != symbols().end()) return variable_of(found->second);
  // Host code names a managed variable by where it is.
  for (const auto& [pointer, symbol] : symbols()) {
    if (symbol.managed && *static_cast<void* const*>(pointer) == host_variable)
      return variable_of(symbol);
  }
  return {};
}

void list_registered_modules() {
  std::set<const DeviceCode*> listed;
  for (const auto& [address, symbol] : symbols()) {
    try {
      if (listed.insert(symbol.code).second) runtime().device.list_idle(symbol.code->load());
    } catch (const Unsupported&) {  // NOLINT(bugprone-empty-catch): a launch from it will say why
    }
  }
}

KFEMU_ENTRY DeviceCode* __cudaRegisterFatBinary(const void* wrapper) {
  return new DeviceCode{wrapper};
}

KFEMU_ENTRY void __cudaRegisterFatBinaryEnd(DeviceCode* /*code*/) {}

KFEMU_ENTRY void __cudaUnregisterFatBinary(DeviceCode* code) {
  const std::scoped_lock lock(runtime().mutex);
  unregister_symbols(*code);
  delete code;
}

// These three are given more arguments, which say nothing that the PTX does not.
KFEMU_ENTRY void __cudaRegisterFunction(DeviceCode* code, const void* host_function,
                                        const char* /*device_function*/, const char* name) {
  add_symbol(host_function, {code, name});
}

KFEMU_ENTRY void __cudaRegisterVar(DeviceCode* code, const void* host_variable,
                                   const char* /*device_address*/, const char* name) {
  add_symbol(host_variable, {code, name});
}

KFEMU_ENTRY void __cudaRegisterManagedVar(DeviceCode* code, const void* host_pointer,
                                          const char* /*device_address*/, const char* name) {
  add_symbol(host_pointer, {code, name, true});
}

/// Host code calls it before it first touches a managed variable.
KFEMU_ENTRY char __cudaInitModule(DeviceCode* code) {
  const Error error = query([&] {
    for (const auto& [pointer, symbol] : symbols()) {
      if (symbol.code == code && symbol.managed)
        *static_cast<void**>(const_cast<void*>(pointer)) = variable_of(symbol).data();
    }
    return Error::success;
  });
  return error == Error::success ? 1 : 0;
}

/// A kernel's handle is its host function. Generated code keeps it for good, so it cannot fail.
KFEMU_ENTRY Error __cudaGetKernel(const void** kernel, const void* host_function) {
  return give(kernel, host_function);
}
KFEMU_ALIAS(cudaGetKernel, __cudaGetKernel);
KFEMU_ALIAS(cudaGetFuncBySymbol, __cudaGetKernel);

}  // namespace kernfuzz::emulator
