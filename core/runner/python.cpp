#include "core/runner/python.hpp"

#include "core/runner/process.hpp"

namespace kernfuzz {
namespace {

// Many shells activate conda's base environment unasked, so that one is no sign of a choice.
Path active_environment() {
  if (std::string folder = variable("VIRTUAL_ENV"); !folder.empty()) return folder;
  return variable("CONDA_DEFAULT_ENV") == "base" ? "" : variable("CONDA_PREFIX");
}

}  // namespace

Path python_package(const Path& prefix) {
  // In a wheel the installation is a folder of the package.
  const Path outer = prefix.parent_path();
  return exists(outer / "_boot.py") ? outer : prefix / "lib/kernfuzz/python/kernfuzz";
}

std::string python_interpreter(const PythonSource& source) {
  if (!source.options.interpreter.empty()) return source.options.interpreter;
  if (std::string named = variable("KERNFUZZ_PYTHON"); !named.empty()) return named;
  std::error_code error;
  const Path active = active_environment();
  if (!active.empty() && exists(active / "bin/python", error)) return active / "bin/python";
  // A virtual environment is found from the path that starts Python, so the link is not run.
  const Path configured = read_symlink(source.package.parent_path() / "interpreter", error);
  return exists(configured, error) ? configured.string() : "python3";
}

Names python_command(const PythonSource& source, const std::string& module) {
  const PythonOptions& options = source.options;
  Names command{python_interpreter(source),
                "-u",
                source.package / "_boot.py",
                module,
                options.device.empty() ? "any" : options.device,
                options.attached ? "attached" : "detached"};
  if (!options.arch.empty()) command.push_back(options.arch);
  return command;
}

}  // namespace kernfuzz
