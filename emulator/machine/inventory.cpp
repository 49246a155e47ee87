#include "emulator/machine/inventory.hpp"

#include "emulator/machine/faults.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

std::vector<FileLines> own_lines(const ModuleSyntax& syntax, const Function& function) {
  std::vector<FileLines> files;
  for (const auto& [file, line] : function.code_lines) {
    const auto path = syntax.files.find(file);
    if (path == syntax.files.end() || is_library_file(path->second)) continue;
    if (files.empty() || files.back().file != path->second) files.push_back({path->second});
    files.back().code.push_back(static_cast<int>(line));
  }
  return files;
}

std::string_view specialisation_of(std::string_view ptx) {
  constexpr std::string_view kPrefix = "// specialisation ";
  if (!ptx.starts_with(kPrefix)) return {};
  return ptx.substr(0, ptx.find('\n')).substr(kPrefix.size());
}

}  // namespace

ModuleEntry entry_of(const Module& module, bool used) {
  ModuleEntry entry{used, {}, std::string(specialisation_of(module.ptx()))};
  for (const auto& [symbol, function] : module.syntax().functions) {
    if (!function.is_kernel || function.body.empty()) continue;
    KernelEntry kernel{std::string(symbol), kernel_name(symbol),
                       own_lines(module.syntax(), function)};
    // Merely including CUB adds a kernel, which has no lines.
    const bool is_a_librarys =
        kernel.lines.empty() && (!function.code_lines.empty() || kernel.name.starts_with("cub::"));
    if (!is_a_librarys) entry.kernels.push_back(std::move(kernel));
  }
  return entry;
}

void Inventory::note_launch(const Module& module, std::string_view symbol, Report& report) {
  if (modules_.insert(&module).second) report.modules.push_back(entry_of(module, true));
  if (!launched_.contains(symbol)) report.launched.push_back(*launched_.emplace(symbol).first);
}

}  // namespace kernfuzz::emulator
