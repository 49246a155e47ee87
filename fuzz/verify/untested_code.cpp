#include "fuzz/verify/untested_code.hpp"

#include <algorithm>

#include "emulator/library_files.hpp"

namespace kernfuzz {

UntestedCode::UntestedCode(const DeviceCode& code, const EmulationLog* log)
    : code_(code), is_emulated_(log != nullptr) {
  for (auto& [file, lines] : is_emulated_ ? log->lines() : std::map<std::string, SourceLines>{}) {
    SourceLines& all = run_[real_path(file)];
    all.code.merge(lines.code);
    all.reached.merge(lines.reached);
  }
  for (const auto& [file, outline] : code.files) {
    for (const SourceStatement& statement : outline.statements) {
      for (const std::string& name : statement.uses) {
        if (name != statement.name && name != outline.scopes[statement.opens].name)
          uses_[name].emplace_back(&file, &statement);
      }
    }
  }
}

const SourceLines* UntestedCode::lines_run_in(const Path& file) {
  return is_emulated_ && !emulator::is_library_file(file.string()) ? &run_[file] : nullptr;
}

bool UntestedCode::is_compiled(const Path& file, LineRange lines) {
  if (!code_.compile) return true;
  if (!compiled_) compiled_ = code_.compile();
  return lines.meets((*compiled_)[file.filename()]);
}

Untested UntestedCode::of_uses(const std::string& name, Untested if_unused) {
  if (name.empty()) return Untested::no;
  if (!uses_.contains(name)) return if_unused;
  Untested least = Untested::not_compiled;
  for (const auto& [file, statement] : uses_.at(name)) {
    least = std::min(least, of(*file, *statement));
    if (least == Untested::no) break;
  }
  return least;
}

Untested UntestedCode::of_scope(const Path& file, size_t index) {
  const Outline& outline = code_.files.at(file);
  const SourceScope& scope = outline.scopes[index];
  if (scope.runs_on == RunsOn::host) return Untested::no;
  const LineRange lines = scope.kind == ScopeKind::branch ? scope.body : scope.whole;
  const SourceLines* run = lines_run_in(file);
  if (run != nullptr && lines.meets(run->reached)) return Untested::no;
  // That an inner branch never ran says nothing of this one.
  const auto has_instructions = [&](LineRange some) {
    return run != nullptr && some.meets(run->code);
  };
  if (std::ranges::any_of(scope.own_code, has_instructions)) return Untested::never_ran;
  if (const Untested outer = of_scope(file, scope.parent); outer != Untested::no) return outer;

  // It has no instruction of its own: it was merged into its caller, or left out.
  if (scope.kind == ScopeKind::lambda) return Untested::no;
  if (scope.kind == ScopeKind::branch) {
    const bool can_tell = scope.has_code && scope.runs_on != RunsOn::compiler_or_device;
    return can_tell && !is_compiled(file, lines) &&
                   is_compiled(file, outline.scopes[outline.function_of(index)].whole)
               ? Untested::not_compiled
               : Untested::no;
  }
  if (scope.runs_on != RunsOn::device && scope.runs_on != RunsOn::kernel)
    return of_uses(scope.name, Untested::no);
  if (!is_compiled(file, lines)) return Untested::not_compiled;
  if (run == nullptr) return Untested::no;
  return scope.runs_on == RunsOn::kernel ? Untested::never_ran
                                         : of_uses(scope.name, Untested::never_ran);
}

Untested UntestedCode::of_skipped(const Path& file, const SourceStatement& statement) {
  const auto is_for_device = [&](const Path& in, const SourceStatement& some) {
    const std::vector<SourceScope>& scopes = code_.files.at(in).scopes;
    return scopes[some.opens != 0 ? some.opens : some.scope].runs_on != RunsOn::host;
  };
  const bool is_in_no_function = statement.scope == 0 && statement.opens == 0;
  const bool is_used_by_device =
      uses_.contains(statement.name) &&
      std::ranges::any_of(uses_.at(statement.name),
                          [&](const auto& use) { return is_for_device(*use.first, *use.second); });
  return is_for_device(file, statement) || is_used_by_device ||
                 (is_in_no_function && statement.skipped == Skipped::for_the_arch)
             ? Untested::not_compiled
             : Untested::no;
}

Untested UntestedCode::judge(const Path& file, const SourceStatement& statement) {
  if (statement.kind == StatementKind::inert || statement.kind == StatementKind::include)
    return Untested::no;
  if (statement.skipped != Skipped::no) return of_skipped(file, statement);
  if (statement.opens != 0) return of_scope(file, statement.opens);
  if (!statement.name.empty()) return of_uses(statement.name, Untested::no);
  const Outline& outline = code_.files.at(file);
  const SourceScope& scope = outline.scopes[statement.scope];
  const Untested whole = of_scope(file, statement.scope);
  if (whole != Untested::no || scope.runs_on == RunsOn::host ||
      statement.kind != StatementKind::code)
    return whole;

  // Its scope was entered, but may always have been left before this.
  const LineRange rest{statement.lines.first, scope.body.last};
  if (const SourceLines* run = lines_run_in(file)) {
    if (rest.meets(run->reached)) return Untested::no;
    if (statement.lines.meets(run->code)) return Untested::never_ran;
  }
  const bool can_tell = statement.assigns_or_returns && scope.runs_on != RunsOn::compiler_or_device;
  return can_tell && !is_compiled(file, rest) &&
                 is_compiled(file, outline.scopes[outline.function_of(statement.scope)].whole)
             ? Untested::not_compiled
             : Untested::no;
}

Untested UntestedCode::of(const Path& file, const SourceStatement& statement) {
  // While it is being judged it counts as tested, which ends a cycle of uses.
  const auto [entry, is_new] = judged_.try_emplace(&statement, Untested::no);
  if (is_new) entry->second = judge(file, statement);
  return entry->second;
}

}  // namespace kernfuzz
