#include "core/worker/plugin_load.hpp"

#include <dlfcn.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "core/worker/coverage.hpp"

namespace kernfuzz {

bool Plugin::has_gpu() {
  try {
    if (!gpu_ && no_gpu_.empty()) gpu_ = gpu_device(arguments_.exact_memory);
  } catch (const std::runtime_error& error) {
    no_gpu_ = error.what();
  }
  return gpu_ != nullptr;
}

bool Plugin::would_emulate() {
  return arguments_.device ? arguments_.device == DeviceKind::emulated : !has_gpu();
}

void Plugin::open() {
  const char* path = arguments_.plugin.c_str();
  file_ = inspect_plugin(path);
  // A GPU is looked for first, since the stand-in driver would pass for one.
  if (file_.uses_cuda() || arguments_.stand_in_first) {
    if (would_emulate() || arguments_.stand_in_first) emulator_ = emulated_device();
  }
  library_ = dlopen(path, RTLD_NOW);
  if (library_ != nullptr) return;
  const std::string error = dlerror();
  if (emulator_) {
    throw std::runtime_error(error +
                             "\n(if that is a CUDA function, the emulator does not have it)");
  }
  // A library that it uses may want a CUDA runtime, where this machine has none.
  if (arguments_.device == DeviceKind::emulated) throw NeedsStandIn();
  throw std::runtime_error(error);
}

std::vector<DeviceKind> Plugin::devices_of(const kernfuzz_target& target) const {
  // The harness reads the rest, and says what is wrong with it.
  const Json declaration = Json::parse(target.declaration, nullptr, false);
  if (!declaration.is_object() || !declaration.contains("devices")) {
    return file_.uses_cuda() ? std::vector{DeviceKind::gpu, DeviceKind::emulated}
                             : std::vector{DeviceKind::cpu};
  }
  const Node list(declaration.at("devices"),
                  fmt::format("the declaration of {}: devices", target.name));
  if (list.size() == 0) reject(list.place(), "is empty");
  std::vector<DeviceKind> kinds;
  kinds.reserve(list.size());
  for (size_t i = 0; i < list.size(); ++i)
    kinds.push_back(list.item(i).as<DeviceKind>(kDeviceKindNames));
  return kinds;
}

std::string Plugin::obstacle(DeviceKind kind) {
  if (kind == DeviceKind::cpu) return "";
  if (kind == DeviceKind::gpu) return has_gpu() ? "" : "it finds no GPU: " + no_gpu_;
  if (!emulator_) throw NeedsStandIn();
  if (file_.links_driver && !file_.holds_cuda && !file_.shared_runtime) return "";
  const std::string reason =
      file_.holds_cuda && !file_.shared_runtime
          ? "it has a static CUDA runtime, which is nvcc's default; build it with -cudart shared"
          : emulation_obstacle(library_);
  return reason.empty() ? "" : "it cannot be emulated: " + reason;
}

Json Plugin::place(const kernfuzz_target& target, const std::vector<DeviceKind>& of_its_name) {
  const std::vector<DeviceKind> possible = devices_of(target);
  std::vector<std::string_view> names;
  names.reserve(of_its_name.size());
  for (const DeviceKind kind : of_its_name) names.push_back(name_of(kind));
  std::string reason = fmt::format("it runs only with --device {}", fmt::join(names, " or "));
  for (const auto kind : {DeviceKind::gpu, DeviceKind::emulated, DeviceKind::cpu}) {
    if (arguments_.device.value_or(kind) != kind || !contains(of_its_name, kind)) continue;
    reason = obstacle(kind);
    if (!reason.empty() || !contains(possible, kind)) continue;
    const std::array<CallDevice*, 3> devices{&host_, gpu_.get(), emulator_.get()};
    CallDevice* device = devices[static_cast<size_t>(kind)];
    targets_[target.name] = {&target, device};
    Json entry{{"name", target.name}, {"declaration", target.declaration}};
    if (of_its_name != std::vector{DeviceKind::cpu}) entry["device"] = device->description();
    return entry;
  }
  return {{"name", target.name}, {"absent", reason}};
}

Json Plugin::load() {
  open();
  locate_code(library_);
  watch_runtime_of(library_);
  const auto get =
      reinterpret_cast<decltype(&kernfuzz_get_target)>(dlsym(library_, "kernfuzz_get_target"));
  if (get == nullptr)
    throw std::runtime_error("it is not a plugin: it does not export kernfuzz_get_target");
  std::map<std::string, Json> entries;
  std::map<std::string, std::vector<DeviceKind>> declared;
  for (size_t index = 0; const kernfuzz_target* target = get(index); ++index) {
    if (target->size < offsetof(kernfuzz_target, write_snippet) || target->name == nullptr ||
        target->declaration == nullptr || target->run == nullptr) {
      throw std::runtime_error(
          fmt::format("target {} lacks its size, name, declaration or run", index));
    }
    // A name may come once for each device, since what a kernel takes can differ between them.
    std::vector<DeviceKind>& kinds = declared[target->name];
    for (const DeviceKind kind : devices_of(*target)) {
      if (contains(kinds, kind))
        throw std::runtime_error(fmt::format("two targets are named {}", target->name));
      kinds.push_back(kind);
    }
    if (!targets_.contains(target->name)) entries[target->name] = place(*target, kinds);
  }
  forget_coverage();
  Json list = Json::array();
  for (const auto& [name, entry] : entries) list.push_back(entry);
  return list;
}

}  // namespace kernfuzz
