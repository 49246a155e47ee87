#include "emulator/api.h"

#include <algorithm>

#include "emulator/limits.hpp"
#include "emulator/runtime/image.hpp"
#include "emulator/runtime/registry.hpp"
#include "emulator/runtime/report_json.hpp"
#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {

extern "C" int kfemu_select_device(const char* arch) {
  const std::scoped_lock lock(runtime().mutex);
  const DeviceModel* model = device_model_of(arch);
  if (model != nullptr) runtime().device.set_model(*model);
  return model != nullptr ? 1 : 0;
}

extern "C" const char* kfemu_describe_device() {
  const std::scoped_lock lock(runtime().mutex);
  static std::string json;
  json = model_json(device_model());
  return json.c_str();
}

extern "C" void kfemu_begin(const kfemu_options* options) {
  query([&] {
    Runtime& state = runtime();
    ++state.call;
    state.sticky = Error::success;
    state.journal.begin_call();
    state.device.begin(
        {.poison = options->poison,
         .fuse = options->fuse != 0,
         .warp_budget = options->warp_budget,
         .scope = options->scope == nullptr ? "" : options->scope,
         .counters = {options->counters, options->counters == nullptr ? 0 : options->counter_count},
         .heartbeat = options->heartbeat});
    for (const auto& [first, bytes] : state.registered) add_registered(first, bytes);
    return Error::success;
  });
}

extern "C" void kfemu_add_memory(void* first, size_t bytes, const char* name, int element_bytes,
                                 int role) {
  query([&] {
    runtime().device.add_memory(first, bytes, name, element_bytes, static_cast<Role>(role));
    return Error::success;
  });
}

extern "C" void kfemu_name_memory(const void* address, const char* name, int element_bytes) {
  const std::scoped_lock lock(runtime().mutex);
  runtime().device.name_allocation(address, name, element_bytes);
}

extern "C" void kfemu_note_output(const void* first, size_t bytes, const char* name) {
  const std::scoped_lock lock(runtime().mutex);
  runtime().device.note_output(first, bytes, name);
}

extern "C" void kfemu_note_host_write(const void* first, size_t bytes, int element_bytes) {
  const std::scoped_lock lock(runtime().mutex);
  runtime().device.note_host_write(first, bytes, element_bytes);
}

extern "C" void kfemu_note_on_host(const char* name) {
  const std::scoped_lock lock(runtime().mutex);
  runtime().device.note_on_host(name);
}

extern "C" void kfemu_note_unsupported(const char* what) {
  query([&] { return stop_unsupported(what); });
}

extern "C" void kfemu_keep_journal(int descriptor) {
  const std::scoped_lock lock(runtime().mutex);
  runtime().journal.keep_in(descriptor);
}

extern "C" int kfemu_withdraw_device() {
  Runtime& state = runtime();
  const std::scoped_lock lock(state.mutex);
  if (state.presence == Presence::unseen) state.presence = Presence::withdrawn;
  return state.presence == Presence::withdrawn ? 1 : 0;
}

extern "C" int kfemu_count_modules(const char* library, int arch, int* with_ptx) {
  const std::scoped_lock lock(runtime().mutex);
  const std::vector<const void*> images = registered_images_of(library);
  *with_ptx = static_cast<int>(
      std::ranges::count_if(images, [&](const void* image) { return has_ptx(image, arch); }));
  return static_cast<int>(images.size());
}

extern "C" void kfemu_list_idle() {
  query([] {
    list_registered_modules();
    return Error::success;
  });
}

extern "C" int kfemu_load(const char* ptx) {
  int module = -1;
  query([&] { return give(&module, runtime().device.load(ptx)); });
  return module;
}

extern "C" int kfemu_launch(int module, const char* kernel, const uint32_t grid[3],
                            const uint32_t block[3], uint32_t shared_bytes, void** arguments) {
  const std::scoped_lock lock(runtime().mutex);
  Device& device = runtime().device;
  entry([&] {
    const auto info = module < 0 ? std::nullopt : device.kernel(module, kernel);
    if (!info) return stop_unsupported("the module has no kernel named " + std::string(kernel));
    // Its callers stand in for launchers that ask for all the shared memory they need.
    const uint32_t limit = device.model().max_shared_bytes();
    const uint32_t most = limit - std::min(limit, info->static_shared_bytes);
    const Launch launch{.grid = {grid[0], grid[1], grid[2]},
                        .block = {block[0], block[1], block[2]},
                        .shared_bytes = shared_bytes,
                        .max_shared_bytes = most,
                        .allows_large_clusters = true};
    device.launch(module, kernel, launch, arguments);
    return Error::success;
  });
  return device.stopped() ? 1 : 0;
}

extern "C" const char* kfemu_end() {
  const std::scoped_lock lock(runtime().mutex);
  // Never destroyed: a worker asks for the report when a launcher calls exit().
  static auto* const json = new std::string;
  *json = report_json(runtime().device.end(), device_model());
  return json->c_str();
}

}  // namespace kernfuzz::emulator
