#include "emulator/runtime/registry.hpp"

#include <algorithm>
#include <set>

#include "emulator/limits.hpp"
#include "emulator/runtime/fatbin.hpp"

namespace kernfuzz::emulator {
namespace {

/// One translation unit's device code. Generated code holds a pointer to it as its handle.
struct Fatbin {
  const void* wrapper = nullptr;
  int module = -1;
};

struct Symbol {
  Fatbin* fatbin = nullptr;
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

int module_of(Fatbin& fatbin) {
  if (fatbin.module < 0) fatbin.module = runtime().device.load(ptx_of_fatbin(fatbin.wrapper));
  return fatbin.module;
}

std::span<std::byte> variable_of(const Symbol& symbol) {
  return runtime().device.variable(module_of(*symbol.fatbin), symbol.name);
}

}  // namespace

uint32_t RegisteredKernel::max_dynamic_shared() const {
  return max_shared_bytes.value_or(kDefaultSharedBytes -
                                   std::min(kDefaultSharedBytes, info.static_shared_bytes));
}

uint64_t RegisteredKernel::resident_blocks(uint64_t threads, size_t dynamic_shared_bytes) const {
  if (threads > kMaxThreadsPerBlock || dynamic_shared_bytes > max_dynamic_shared()) return 0;
  return blocks_per_multiprocessor(threads, info.static_shared_bytes + dynamic_shared_bytes);
}

RegisteredKernel* find_kernel(const void* host_function) {
  const auto found = symbols().find(host_function);
  if (found == symbols().end()) return nullptr;
  Symbol& symbol = found->second;
  if (!symbol.kernel) {
    const int module = module_of(*symbol.fatbin);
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
  std::set<const Fatbin*> listed;
  for (const auto& [address, symbol] : symbols()) {
    try {
      if (listed.insert(symbol.fatbin).second)
        runtime().device.list_idle(module_of(*symbol.fatbin));
    } catch (const Unsupported&) {  // NOLINT(bugprone-empty-catch): a launch from it will say why
    }
  }
}

KFEMU_ENTRY Fatbin* __cudaRegisterFatBinary(const void* wrapper) { return new Fatbin{wrapper}; }

KFEMU_ENTRY void __cudaRegisterFatBinaryEnd(Fatbin* /*fatbin*/) {}

KFEMU_ENTRY void __cudaUnregisterFatBinary(Fatbin* fatbin) {
  const std::scoped_lock lock(runtime().mutex);
  std::erase_if(symbols(), [&](const auto& item) { return item.second.fatbin == fatbin; });
  delete fatbin;
}

// These three are given more arguments, which say nothing that the PTX does not.
KFEMU_ENTRY void __cudaRegisterFunction(Fatbin* fatbin, const void* host_function,
                                        const char* /*device_function*/, const char* name) {
  add_symbol(host_function, {fatbin, name});
}

KFEMU_ENTRY void __cudaRegisterVar(Fatbin* fatbin, const void* host_variable,
                                   const char* /*device_address*/, const char* name) {
  add_symbol(host_variable, {fatbin, name});
}

KFEMU_ENTRY void __cudaRegisterManagedVar(Fatbin* fatbin, const void* host_pointer,
                                          const char* /*device_address*/, const char* name) {
  add_symbol(host_pointer, {fatbin, name, true});
}

/// Host code calls it before it first touches a managed variable.
KFEMU_ENTRY char __cudaInitModule(Fatbin* fatbin) {
  const Error error = query([&] {
    for (const auto& [pointer, symbol] : symbols()) {
      if (symbol.fatbin == fatbin && symbol.managed)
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

}  // namespace kernfuzz::emulator
