#include <dlfcn.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/runner/device.hpp"
#include "core/worker/call_device.hpp"
#include "core/worker/coverage.hpp"
#include "emulator/api.h"

namespace kernfuzz {
namespace {

void* stand_in = nullptr;

template <typename Function>
Function* from_stand_in(const char* name) {
  void* address = dlsym(stand_in, name);
  if (address == nullptr) throw std::runtime_error(dlerror());
  return reinterpret_cast<Function*>(address);
}

/// Device addresses are the host's, so the tensors stay in the arena.
class EmulatedDevice : public HostDevice {
 public:
  DLDevice id() const override { return {kDLCUDA, 0}; }

  Json description() const override {
    const Json model =
        Json::parse(from_stand_in<decltype(kfemu_describe_device)>("kfemu_describe_device")());
    return {{"kind", "emulated"}, {"name", model.at("name")}, {"arch", model.at("arch")}};
  }

  void begin(const Json& request) override {
    HostDevice::begin(request);
    const Json& emulation = request.at("emulation");
    const std::span<uint8_t> counters = device_counters();
    const kfemu_options options{.poison = request.at("poison").get<uint16_t>(),
                                .fuse = emulation.at("fuse").get<bool>() ? 1 : 0,
                                .warp_budget = emulation.at("warp_budget").get<uint64_t>(),
                                .scope = request.at("target").get_ref<const std::string&>().c_str(),
                                .counters = counters.data(),
                                .counter_count = counters.size(),
                                .heartbeat = [] { send_frame(kSocketFd, "!alive"); }};
    begin_(&options);
    if (request.contains("idle_modules"))
      from_stand_in<decltype(kfemu_list_idle)>("kfemu_list_idle")();
  }

  void* place(const SharedTensor& tensor) override {
    const int role = tensor.is_output ? KFEMU_OUTPUT : KFEMU_INPUT;
    add_memory_(tensor.elements.data(), tensor.elements.size(), tensor.name.c_str(),
                tensor.element_bytes, tensor.is_overwritten ? KFEMU_UNKNOWN : role);
    return tensor.elements.data();
  }

  void* scratch(size_t bytes) override {
    void* block = HostDevice::scratch(bytes);
    if (block != nullptr) add_memory_(block, bytes, "scratch", 1, KFEMU_SCRATCH);
    return block;
  }

  void end(Json& reply) override {
    reply["emulator"] = Json::parse(end_());
    HostDevice::end(reply);
    reply.erase("seconds");
  }

  bool explain_exit(Json& reply) override {
    const Json& report = reply["emulator"] = Json::parse(end_());
    return report.contains("fault") || report.contains("races") || report.contains("unsupported");
  }

 private:
  decltype(&kfemu_begin) begin_ = from_stand_in<decltype(kfemu_begin)>("kfemu_begin");
  decltype(&kfemu_add_memory) add_memory_ =
      from_stand_in<decltype(kfemu_add_memory)>("kfemu_add_memory");
  decltype(&kfemu_end) end_ = from_stand_in<decltype(kfemu_end)>("kfemu_end");
};

}  // namespace

std::unique_ptr<CallDevice> emulated_device() {
  require_emulator_cpu();
  const auto folder = std::filesystem::canonical("/proc/self/exe").parent_path() / "emulator";
  for (const char* name : {"libcuda.so.1", "libcudart.so.12", "libcudart.so.13"}) {
    // Global, so that a plugin's cuBLAS calls bind to the emulator before the real library.
    stand_in = dlopen((folder / name).c_str(), RTLD_NOW | RTLD_GLOBAL);
    if (stand_in == nullptr)
      throw std::runtime_error(fmt::format("the emulator does not load: {}", dlerror()));
  }
  return std::make_unique<EmulatedDevice>();
}

std::string emulation_obstacle(void* plugin) {
  constexpr const char* kEntry = "__cudaRegisterFatBinary";
  void* preloaded = dlsym(RTLD_DEFAULT, kEntry);
  if (preloaded == dlsym(stand_in, kEntry)) preloaded = nullptr;
  void* bound = preloaded != nullptr ? preloaded : dlsym(plugin, kEntry);
  if (bound == dlsym(stand_in, kEntry)) return "";
  Dl_info library{};
  if (bound == nullptr || dladdr(bound, &library) == 0)
    return "it does not link a shared CUDA runtime; build it with -cudart shared";
  return fmt::format("it binds to the CUDA runtime in {}; {}", library.dli_fname,
                     preloaded != nullptr ? "take that out of LD_PRELOAD"
                                          : "build it with CUDA 12 or 13, and -cudart shared");
}

}  // namespace kernfuzz
