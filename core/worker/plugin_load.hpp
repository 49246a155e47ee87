// In the worker: loads a plugin, and chooses the device of each of its targets.
#pragma once

#include <map>

#include "core/cases/case.hpp"
#include "core/runner/device.hpp"
#include "core/worker/call_device.hpp"
#include "core/worker/plugin_file.hpp"

namespace kernfuzz {

struct WorkerArguments {
  std::string plugin;
  std::optional<DeviceKind> device;  ///< Empty for the best that each target can use.
  bool exact_memory = false;         ///< See `gpu_device`.
  bool stand_in_first = false;       ///< An earlier try has shown that it is needed.
};

/// The plugin must be loaded after the stand-in runtime, in a new process.
struct NeedsStandIn : std::exception {};

struct PlacedTarget {
  const kernfuzz_target* target;
  CallDevice* device;
};

class Plugin {
 public:
  explicit Plugin(WorkerArguments arguments) : arguments_(std::move(arguments)) {}

  /// Returns the hello's "targets". Throws NeedsStandIn, or std::runtime_error with the reason.
  Json load();
  const PlacedTarget& at(const std::string& name) const { return targets_.at(name); }
  /// CUDA does not survive a fork.
  bool can_fork() const { return gpu_ == nullptr; }

 private:
  bool has_gpu();
  bool would_emulate();
  void open();
  std::vector<DeviceKind> devices_of(const kernfuzz_target& target) const;
  std::string obstacle(DeviceKind kind);
  Json place(const kernfuzz_target& target, const std::vector<DeviceKind>& of_its_name);

  WorkerArguments arguments_;
  PluginFile file_;
  void* library_ = nullptr;
  std::map<std::string, PlacedTarget> targets_;
  HostDevice host_;
  std::unique_ptr<CallDevice> emulator_;
  std::unique_ptr<CallDevice> gpu_;
  std::string no_gpu_;  ///< Why, once it has been looked for.
};

}  // namespace kernfuzz
