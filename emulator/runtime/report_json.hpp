// A report as `kfemu_end` gives it.
#pragma once

#include "emulator/device_model.hpp"
#include "emulator/report.hpp"

namespace kernfuzz::emulator {

std::string report_json(const Report& report, const DeviceModel& model);
/// As `kfemu_describe_device` gives it.
std::string model_json(const DeviceModel& model);

}  // namespace kernfuzz::emulator
