#include "core/runner/device.hpp"

#include "core/base/lists.hpp"
#include "emulator/device_model.hpp"

namespace kernfuzz {
namespace {

std::string text_or_empty(const Node& node, std::string_view key) {
  const std::optional<Node> found = node.find(key);
  return found ? found->text() : "";
}

Check check_of(std::string_view kind) {
  if (kind == "out_of_bounds") return Check::out_of_bounds;
  if (kind == "race" || kind == "barrier_divergence") return Check::race;
  if (kind == "endless_loop") return Check::timeout;
  return kind == kUninitialised ? Check::buffer_independence : Check::crash;
}

}  // namespace

Names emulated_architectures() {
  Names names;
  for (const emulator::DeviceModel& model : emulator::kDeviceModels) names.emplace_back(model.arch);
  return names;
}

std::string compiler_target(const std::string& arch) {
  const emulator::DeviceModel* model = emulator::device_model_of(arch);
  return model == nullptr ? arch : std::string(model->target);
}

CallFault read_device_fault(const Node& fault) {
  const Site site = read_device_site(fault);
  return {check_of(site.kind), text_or_empty(fault, "memory"), fault.at("message").text(), site};
}

void require_emulator_cpu() {
#ifdef __x86_64__
  // An illegal instruction in the executor would look like the kernel's crash.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2"))
    throw std::runtime_error(
        "the emulator needs a CPU with AVX2, FMA and BMI2, and this one lacks them");
#endif
}

DeviceInfo read_device(const Node& node) {
  return {node.at("kind").as<DeviceKind>(kDeviceKindNames), text_or_empty(node, "name"),
          text_or_empty(node, "arch")};
}

void read_device_report(const Node& report, Reply& reply) {
  if (const auto counts = report.find("counts")) {
    const auto count = [&](const char* key) {
      const std::optional<Node> found = counts->find(key);
      return found ? found->integer() : 0;
    };
    reply.work = {count("launches"), count("warp_instructions"), count("global_accesses"),
                  count("shared_accesses"), count("launch_hash")};
  }
  if (const auto suspicion = report.find(kUninitialised))
    reply.suspicion = read_device_fault(*suspicion);
  for (const char* key : {"races", "overruns"}) {
    for_each_item(report, key,
                  [&](const Node& fault) { reply.faults.push_back(read_device_fault(fault)); });
  }
  const std::optional<Node> fault = report.find("fault");
  if (!fault) return;
  // A launcher may leave its limits to CUDA, see the error and refuse. Nothing has run then.
  if (!reply.refusal.empty() && fault->at("kind").text() == "invalid_launch") return;
  reply.refusal.clear();
  reply.fatal = read_device_fault(*fault);
}

}  // namespace kernfuzz
