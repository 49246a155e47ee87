#include "core/runner/emulated_command.hpp"

#include <fmt/ranges.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/kernel_name.hpp"
#include "core/base/lists.hpp"
#include "core/runner/call_request.hpp"
#include "core/runner/compile_cache.hpp"
#include "core/runner/device.hpp"
#include "core/runner/python.hpp"
#include "core/runner/run_program.hpp"
#include "core/runner/worker.hpp"
#include "emulator/api.h"

namespace kernfuzz {
namespace {

Path temporary_root() {
  Path root = absolute(std::filesystem::temp_directory_path());
  if (root.string().find_first_of(" :") != std::string::npos)
    reject(root.string(), "LD_PRELOAD cannot name a folder with a space or a colon; set TMPDIR");
  return root;
}

/// "NAME=FIRST:SECOND", without a part that is empty.
std::string path_setting(const char* name, const std::string& first, const std::string& second) {
  return fmt::format("{}={}{}{}", name, first, first.empty() || second.empty() ? "" : ":", second);
}

Names emulation_settings(const Path& folder, const Path& prefix, const std::string& arch,
                         Seconds timeout) {
  // The installation's own path may hold characters that separate the items of these lists.
  const Path libraries = folder / "emulator";
  create_directory_symlink(absolute(prefix) / "lib/kernfuzz/emulator", libraries);
  const std::string preloaded =
      fmt::format("{0}/libcuda.so.1:{0}/libcudart.so.12:{0}/libcudart.so.13", libraries.string());
  // A sanitizer's runtime must stay first in LD_PRELOAD.
  return {path_setting("LD_PRELOAD", variable("LD_PRELOAD"), preloaded),
          path_setting("PYTHONPATH", python_package(absolute(prefix)) / "_emulator/site",
                       variable("PYTHONPATH")),
          // Without its cache, PyTorch gives each tensor its own bounds and poison.
          "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
          fmt::format("{}={}", KFEMU_JOURNAL_VARIABLE, (folder / "journal").string()),
          fmt::format("{}={}", KFEMU_ARCH_VARIABLE, arch),
          fmt::format("{}={:.0f}", KFEMU_BUDGET_VARIABLE, warp_budget_of(timeout))};
}

/// Several processes, or several blocks, may meet one fault.
void add_fault(const Node& node, std::vector<CallFault>& faults) {
  const CallFault fault = read_device_fault(node);
  const auto is_same = [&](const CallFault& other) {
    const Site& a = *fault.site;
    const Site& b = *other.site;
    return a.kind == b.kind && kernel_family(a.kernel) == kernel_family(b.kernel) &&
           kernel_place(a) == kernel_place(b) &&
           (!a.kernel.empty() || fault.detail == other.detail);
  };
  if (std::ranges::none_of(faults, is_same)) faults.push_back(fault);
}

void add_entry(const Node& entry, EmulatedRun& run) {
  if (const auto fault = entry.find("fault")) add_fault(*fault, run.faults);
  if (const auto read = entry.find(kUninitialised)) add_fault(*read, run.notes);
  if (const auto what = entry.find("unsupported")) add_once(run.unsupported, what->text());
  for_each_item(entry, "races", [&](const Node& race) { add_fault(race, run.faults); });
  for_each_item(entry, "harmless_races", [&](const Node& race) { add_fault(race, run.notes); });
  for_each_item(entry, "launched", [&](const Node& symbol) { run.kernels.insert(symbol.text()); });
  for_each_item(entry, "on_host", [&](const Node& name) { add_once(run.on_host, name.text()); });
}

}  // namespace

int EmulatedRun::exit_code() const {
  if (!faults.empty()) return 1;
  return unsupported.empty() ? command_exit_code : 3;
}

EmulatedRun run_emulated(const Names& command, const Path& prefix, const std::string& arch,
                         Seconds timeout) {
  require_emulator_cpu();
  const WorkFolder work(temporary_root());
  const Path& folder = work.path();
  write_atomically(folder / "journal", "");
  const Names settings = emulation_settings(folder, prefix, arch, timeout);
  EmulatedRun run{arch, run_in_foreground(command, settings)};
  std::ifstream journal(folder / "journal");
  if (!journal) throw TargetError("the command has removed the emulator's report");
  for (std::string line; std::getline(journal, line);)
    add_entry(Node(parse_json(line), "the emulator's report"), run);
  return run;
}

}  // namespace kernfuzz
