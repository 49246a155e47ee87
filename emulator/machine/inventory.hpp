// Which kernels a module holds, and which have been launched.
#pragma once

#include <set>

#include "emulator/program/module.hpp"

namespace kernfuzz::emulator {

ModuleEntry entry_of(const Module& module, bool used);

/// What has been reported in one scope.
class Inventory {
 public:
  /// Adds the kernel and its module to the report, the first time.
  void note_launch(const Module& module, std::string_view symbol, Report& report);

 private:
  std::set<const Module*> modules_;
  std::set<std::string, std::less<>> launched_;
};

}  // namespace kernfuzz::emulator
