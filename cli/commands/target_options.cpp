#include "cli/commands/target_options.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/report/text.hpp"
#include "core/base/error.hpp"

namespace kernfuzz {

void add_device_option(Command& command, const std::string& name, const std::string& help,
                       std::string& device) {
  command.choice(name, {kDeviceKindNames.begin(), kDeviceKindNames.end()}, help,
                 [&device](size_t index) { device = kDeviceKindNames[index]; });
}

void add_arch_option(Command& command, const std::string& help, std::string& arch) {
  static const Names kArchitectures = emulated_architectures();
  command.choice("--arch", {kArchitectures.begin(), kArchitectures.end()}, help,
                 [&arch](size_t index) { arch = kArchitectures[index]; });
}

void add_target_options(Command& command, TargetOptions& options) {
  command.texts("--cxxflags", "FLAGS", "Compiler and linker flags for a source target",
                options.flag_lists);
  command.texts("--source", "FILE", "Another source, object or library for it; may be repeated",
                options.build.sources);
  command.texts("--declare", "KEY=VALUE",
                "Change its declaration, as precision.lanes=1 or takes+=strides; may be repeated",
                options.redeclared);
  command.text("--python", "PATH", "The interpreter for Python targets; it needs only NumPy",
               options.python.interpreter);
  add_device_option(
      command, "--device",
      "Where targets run (default: a GPU if there is one; else CUDA and Triton are emulated)",
      options.python.device);
  add_arch_option(command, "Emulate this GPU (default: the first that a target declares, or sm_80)",
                  options.python.arch);
}

void add_sample_option(Command& command, TargetOptions& options) {
  command.count(
      "--sample-above", 1, uint64_t{1} << 44U,
      "Of a case with more scores, judge a sample (default: 16384 x 16384)",
      [&options](uint64_t scores) { options.sample_above = static_cast<int64_t>(scores); });
}

Path own_prefix() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
}

BuildOptions build_options_of(const TargetOptions& options) {
  BuildOptions build = options.build;
  for (const std::string& list : options.flag_lists)
    std::ranges::move(split_words("--cxxflags", list), std::back_inserter(build.flags));
  return build;
}

Catalog catalog_for(const TargetOptions& options) {
  PythonOptions python = options.python;
  if (!python.arch.empty() && python.device.empty()) python.device = "emulated";
  if (!python.arch.empty() && python.device != "emulated")
    reject("--arch", "it says which GPU to emulate, so it does not go with --device {}",
           python.device);
  Catalog catalog(own_prefix(), build_options_of(options), python);
  catalog.sample_above(options.sample_above);
  catalog.redeclare(options.redeclared);
  catalog.on_absence([](const Absence& absence) { complain(absence_text(absence)); });
  return catalog;
}

Target one_target(const Catalog& catalog, const std::string& pattern, Job& job) {
  std::vector<Target> targets = catalog.resolve({pattern}, job);
  if (targets.size() == 1) return std::move(targets.front());
  Names labels;
  for (const Target& target : targets) labels.push_back(target.label);
  reject(pattern, "this command takes one target; name one of {}", fmt::join(labels, ", "));
}

}  // namespace kernfuzz
