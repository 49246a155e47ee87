#include "cli/target_options.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cases/error.hpp"
#include "cli/text.hpp"

namespace kernfuzz {

void add_target_options(Command& command, TargetOptions& options) {
  command.texts("--cxxflags", "FLAGS", "Compiler and linker flags for a source target",
                options.flag_lists);
  command.texts("--source", "FILE", "Another source, object or library for it; may be repeated",
                options.build.sources);
  command.text("--python", "PATH", "The interpreter for Python targets; it needs only NumPy",
               options.python.interpreter);
  const Names devices{"cpu", "gpu"};
  command.choice("--device", devices,
                 "Where Python targets run (default: the GPU if their framework has one)",
                 [&options, devices](size_t index) { options.python.device = devices[index]; });
}

Path own_prefix() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
}

Catalog catalog_for(const TargetOptions& options) {
  BuildOptions build = options.build;
  for (const std::string& list : options.flag_lists)
    std::ranges::move(split_words("--cxxflags", list), std::back_inserter(build.flags));
  Catalog catalog(own_prefix(), build, options.python);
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

std::string target_option_words(const Target& target) {
  std::string words;
  for (const std::string& flag : target.build.flags)
    words += " --cxxflags=" + shell_word(shell_word(flag));
  for (const std::string& source : target.build.sources) words += " --source " + path_word(source);
  if (!target.python) return words;
  const PythonOptions& python = target.python->options;
  if (!python.interpreter.empty()) words += " --python " + path_word(python.interpreter);
  if (!python.device.empty()) words += " --device " + python.device;
  return words;
}

}  // namespace kernfuzz
