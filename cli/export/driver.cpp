// What the drivers share.
#include "cli/export/driver.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace kernfuzz {

std::string path_from(const Path& folder, const Path& path) {
  // A file that is a link keeps its own name.
  const Path whole = absolute(path);
  return (weakly_canonical(whole.parent_path()) / whole.filename())
      .lexically_relative(weakly_canonical(absolute(folder)));
}

std::string commands_on_device(const Target& target, const std::string& command,
                               bool only_watched) {
  if (target.device.kind == DeviceKind::cpu) return "    " + command;
  const bool is_usual =
      !target.emulated() || target.device.arch == emulated_architectures().front();
  const std::string arch = is_usual ? "" : fmt::format("--arch {} ", target.device.arch);
  const std::string emulated = fmt::format("    kernfuzz emulate {}-- {}", arch, command);
  if (!only_watched) return fmt::format("    {}\nOr, with no GPU:\n{}", command, emulated);
  return fmt::format(
      "This fault need not change a result, so run the test under a tool that watches for it. On "
      "a GPU, where a race takes --tool racecheck and a barrier --tool synccheck:\n    "
      "compute-sanitizer --error-exitcode 1 {}\nOr, with no GPU:\n{}",
      command, emulated);
}

bool has_device_fault(const ExportPlan& plan) {
  return std::ranges::any_of(plan.failures, [](const Failure& failure) {
    return failure.site && failure.site->kind != kUninitialised;
  });
}

}  // namespace kernfuzz
