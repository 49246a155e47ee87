// What device.cpp and device_memory.cpp share.
#pragma once

#include <deque>

#include "emulator/device.hpp"
#include "emulator/machine/coverage.hpp"
#include "emulator/machine/inventory.hpp"
#include "emulator/machine/run_grid.hpp"

namespace kernfuzz::emulator {

/// What a copy or fill reaches on one side.
struct Reach {
  Region* region = nullptr;  ///< Null in host memory.
  Origin* shadow = nullptr;
};

struct Device::State {
  const DeviceModel* model = kDeviceModels.data();
  Options options;
  Report report;
  bool stopped = false;
  GlobalMemory memory;
  std::deque<Module> modules;
  UninitialisedReads uninitialised_reads;
  std::map<std::string, LineCoverage> coverage;
  std::map<std::string, Inventory> inventories;
  LaunchMemory launch_memory;
  std::byte* workspace = nullptr;

  void run(Module& module, const Kernel& kernel, const Launch& launch);
  Reach reach(const void* first, size_t bytes, std::string_view caller, const char* verb);
};

}  // namespace kernfuzz::emulator
