// The harness's view of where a target runs, and of what that device says about a call.
#pragma once

#include "core/cases/outputs.hpp"
#include "core/runner/emulation_log.hpp"

namespace kernfuzz {

enum class DeviceKind : uint8_t { cpu, gpu, emulated };
inline constexpr std::array<std::string_view, 3> kDeviceKindNames{"cpu", "gpu", "emulated"};

inline std::string_view name_of(DeviceKind kind) {
  return kDeviceKindNames[static_cast<size_t>(kind)];
}

struct DeviceInfo {
  DeviceKind kind = DeviceKind::cpu;
  std::string name;  ///< "NVIDIA H100 PCIe"; empty if it is not known, as the next.
  std::string arch;  ///< "sm_90"
};

/// What `--arch` takes. The first is the default.
Names emulated_architectures();
/// What nvcc is given for all of a GPU's instructions: "sm_90a" for "sm_90".
std::string compiler_target(const std::string& arch);

/// The "device" of a hello. Throws InputError.
DeviceInfo read_device(const Node& node);

/// One fault or race of a device's report.
CallFault read_device_fault(const Node& fault);

/// Throws std::runtime_error if this CPU cannot run the emulator.
void require_emulator_cpu();

/// Adds the fault, suspicion and counts of a reply's "emulator" or "gpu" to `reply`.
void read_device_report(const Node& report, Reply& reply);

}  // namespace kernfuzz
