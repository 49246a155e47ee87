// How a worker for Python targets is started.
#pragma once

#include <optional>
#include <string>

#include "core/base/files.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

/// What the user asked for.
struct PythonOptions {
  std::string interpreter;  ///< Empty for the usual one.
  /// "cpu", "gpu" or "emulated", for plugins too; empty for the best that each target can use.
  std::string device;
  std::string arch;  ///< Of the emulated GPU; empty for the default.
  /// What the target prints is shown, and a debugger in it can read the harness's stdin.
  bool attached = false;
};

/// Where a Python target comes from.
struct PythonSource {
  std::string file;  ///< As the user named it; empty for a ready-made target.
  Path package;      ///< The folder of the `kernfuzz` package.
  PythonOptions options;
};

/// The folder of the `kernfuzz` package of an installation or build tree.
Path python_package(const Path& prefix);

/// The one asked for; else $KERNFUZZ_PYTHON, the active virtual or conda environment's, the one
/// that a build tree was configured with, or python3.
std::string python_interpreter(const PythonSource& source);

/// `module` is the absolute path of a file, or the name of a family of ready-made targets.
Names python_command(const PythonSource& source, const std::string& module);

}  // namespace kernfuzz
