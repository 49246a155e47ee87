// Which statements of a target's device code a run has not tested.
//
// The optimiser merges and moves lines, so a statement with no instruction of its own may well have
// run. What counts is whether its branch was entered and got as far as it.
#pragma once

#include "fuzz/verify/device_code.hpp"

namespace kernfuzz {

enum class Untested : uint8_t { no, never_ran, not_compiled };

class UntestedCode {
 public:
  /// It refers to `code`. With no log of what ran, it tells only what was not compiled.
  UntestedCode(const DeviceCode& code, const EmulationLog* log);

  /// Host code is never untested. Throws TargetError.
  Untested of(const Path& file, const SourceStatement& statement);
  bool is_used(const std::string& name) const { return uses_.contains(name); }

 private:
  Untested judge(const Path& file, const SourceStatement& statement);
  Untested of_skipped(const Path& file, const SourceStatement& statement);
  Untested of_scope(const Path& file, size_t index);
  Untested of_uses(const std::string& name, Untested if_unused);
  /// Null unless the emulator tells of this file's lines.
  const SourceLines* lines_run_in(const Path& file);
  /// True also if it is not known.
  bool is_compiled(const Path& file, LineRange lines);

  const DeviceCode& code_;
  bool is_emulated_;
  std::map<Path, SourceLines> run_;
  std::optional<std::map<Path, LineSet>> compiled_;
  std::map<std::string, std::vector<std::pair<const Path*, const SourceStatement*>>> uses_;
  std::map<const SourceStatement*, Untested> judged_;
};

}  // namespace kernfuzz
