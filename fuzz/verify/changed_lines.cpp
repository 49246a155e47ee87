#include "fuzz/verify/changed_lines.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/index_ranges.hpp"
#include "core/base/lists.hpp"
#include "core/runner/run_program.hpp"
#include "fuzz/verify/outline_diff.hpp"
#include "fuzz/verify/revision_reads.hpp"

namespace kernfuzz {
namespace {

/// One side of a patch.
struct PatchSide {
  const Origin& origin;
  DeviceCode code;
  UntestedCode untested;
  std::set<std::string> function_texts;

  PatchSide(const NamedTarget& named, bool has_run)
      : origin(named.origin),
        code(device_code_of(named)),
        untested(code, has_run && named.target.emulated() ? named.target.log.get() : nullptr) {
    for (const auto& [file, outline] : code.files) {
      for (auto& [scope, text] : function_texts_in(outline)) function_texts.insert(std::move(text));
    }
  }

  /// Where the user has this file.
  Path in_working_tree(const Path& file) const {
    const Path place = origin.revision ? place_in(origin.revision->root(), file) : Path();
    return place.empty() ? file : origin.revision->top() / place;
  }
};

/// The old version of a file, which may not exist; empty if the file is no part of the patch.
Path older_version_of(const Path& file, const PatchSide& before, const PatchSide& after) {
  if (file == real_path(after.origin.file)) return real_path(before.origin.file);
  if (after.origin.revision) {
    const Path place = place_in(after.origin.revision->root(), file);
    return place.empty() ? Path() : real_path(before.origin.revision->root() / place);
  }
  if (before.code.files.contains(file)) return file;
  for (const auto& [old, outline] : before.code.files) {
    if (old.filename() == file.filename() && !after.code.files.contains(old)) return old;
  }
  return {};
}

bool does_something(const SourceStatement& statement) {
  return statement.kind == StatementKind::code || statement.kind == StatementKind::declaration;
}

bool uses_architecture(const SourceStatement& statement) {
  return statement.text.find("__CUDA_ARCH") != std::string::npos;
}

/// Adds the untested statements of one side of a hunk to a file's lines.
struct LineNotes {
  UntestedFile& file;
  size_t hunk;
  bool is_deleted;

  void add(Untested reason, const SourceStatement& statement) const {
    if (reason == Untested::no) return;
    for (int64_t line = statement.lines.first; line <= statement.lines.last; ++line)
      file.lines.try_emplace({is_deleted, line}, UntestedLine{reason, hunk});
  }
};

/// Whether a statement next to the removed ones is in the same scope as `statement`, and untested.
bool has_untested_neighbour(const SourceStatement& statement, const Hunk& hunk, const Path& file,
                            PatchSide& before) {
  const std::vector<SourceStatement>& all = before.code.files.at(file).statements;
  const size_t first = hunk.removed.data() - all.data();
  return std::ranges::any_of(std::array{first - 1, first + hunk.removed.size()}, [&](size_t i) {
    return i < all.size() && all[i].scope == statement.scope &&
           before.untested.of(file, all[i]) != Untested::no;
  });
}

void note_deletions(const Hunk& hunk, const Path& file, PatchSide& before, const PatchSide& after,
                    const LineNotes& notes) {
  // Old code that tested code has replaced is no loss, unless it was cut from a branch that stays.
  const bool is_replaced = std::ranges::any_of(hunk.added, does_something);
  for (const SourceStatement& statement : hunk.removed) {
    // If a whole function or constant goes, what matters is the change to the lines that used it.
    const size_t function = outer_function_of(before.code.files.at(file), statement);
    const bool matters =
        function == 0 ? statement.skipped != Skipped::no && after.untested.is_used(statement.name)
                      : std::ranges::count(hunk.removed, function, &SourceStatement::opens) == 0;
    if (matters && does_something(statement) &&
        (!is_replaced || has_untested_neighbour(statement, hunk, file, before)))
      notes.add(before.untested.of(file, statement), statement);
  }
}

/// `taken` has a set for this build if the patch changes any `#if` on the architecture.
void note_branches(std::span<const SourceStatement> statements, const std::string& file,
                   bool are_deleted, std::optional<TakenBranches>& taken) {
  for (const SourceStatement& statement : statements) {
    if (statement.kind != StatementKind::condition || !uses_architecture(statement)) continue;
    if (!taken) taken.emplace();
    if (statement.skipped == Skipped::no)
      taken->emplace(file, ChangedLine{are_deleted, statement.lines.first});
  }
}

void compare_file(const Path& old_file, const Path& file, PatchSide& before, PatchSide& after,
                  UntestedChanges& changes, std::optional<TakenBranches>& taken) {
  const Outline none;
  const Outline& old = before.code.files.contains(old_file) ? before.code.files.at(old_file) : none;
  const Outline& now = after.code.files.at(file);
  const std::map<size_t, std::string> functions = function_texts_in(now);
  const std::string name = shown_path(after.in_working_tree(file));
  UntestedFile& untested = changes.files[name];
  untested.old_name = shown_path(before.in_working_tree(old_file));
  const std::vector<Hunk> hunks = hunks_between(old, now);
  for (size_t i = 0; i < hunks.size(); ++i) {
    const Hunk& hunk = hunks[i];
    // A new #if alters nothing but what it holds, unless it replaces one that was skipped too.
    const bool replaces_skipped =
        std::ranges::any_of(hunk.removed, [](const SourceStatement& some) {
          return some.kind == StatementKind::condition && some.skipped != Skipped::no;
        });
    for (const SourceStatement& statement : hunk.added) {
      const size_t function = outer_function_of(now, statement);
      const bool was_moved =
          function != 0 && before.function_texts.contains(functions.at(function));
      if (was_moved || !(does_something(statement) || replaces_skipped)) continue;
      LineNotes{untested, i, false}.add(after.untested.of(file, statement), statement);
    }
    note_deletions(hunk, old_file, before, after, {untested, i, true});
    note_branches(hunk.added, name, false, taken);
    note_branches(hunk.removed, name, true, taken);
  }
}

// Two files that were named one by one may be two kernels, and not a kernel and its patch.
bool are_versions(const PatchSide& before, const PatchSide& after) {
  if (after.origin.revision) return true;
  const auto old = before.code.files.find(real_path(before.origin.file));
  const auto now = after.code.files.find(real_path(after.origin.file));
  return old == before.code.files.end() || now == after.code.files.end() ||
         have_most_in_common(old->second, now->second);
}

void add_untested_lines(const NamedTarget& old_target, const NamedTarget& new_target, bool has_run,
                        UntestedChanges& changes) {
  if (old_target.origin.file.empty() || new_target.origin.file.empty()) return;
  PatchSide before(old_target, has_run);
  PatchSide after(new_target, has_run);
  const bool same_language =
      old_target.target.python.has_value() == new_target.target.python.has_value();
  if (!after.origin.revision && (before.code.files.empty() || !same_language)) return;
  if (!are_versions(before, after)) return;
  if (!before.code.arch.empty()) changes.old_architectures = {before.code.arch};
  if (!after.code.arch.empty()) changes.architectures = {after.code.arch};
  std::optional<TakenBranches> taken;
  for (const auto& [file, outline] : after.code.files) {
    const Path old_file = older_version_of(file, before, after);
    if (!old_file.empty() && (!exists(old_file) || read_bytes(old_file) != read_bytes(file)))
      compare_file(old_file, file, before, after, changes, taken);
  }
  if (taken) changes.branches.insert(*taken);
}

UntestedChanges changes_between(const NamedTarget& before, const NamedTarget& after, bool has_run) {
  try {
    UntestedChanges changes{.other_reasons = concatenated({before.origin.changed_files_read(),
                                                           after.origin.changed_files_read()})};
    add_untested_lines(before, after, has_run, changes);
    return changes;
  } catch (const std::runtime_error& error) {
    // The findings are still to be reported.
    return {.other_reasons = {fmt::format(
                "it cannot be told whether the changed lines were tested: {}", error.what())}};
  }
}

void add_sentences(const std::string& name, const UntestedFile& file,
                   const UntestedChanges& changes, Names& sentences) {
  // Added lines come first. Where some are listed, those that they replace need not be.
  std::set<size_t> listed_hunks;
  std::map<std::pair<bool, Untested>, std::vector<int64_t>> groups;
  for (const auto& [line, untested] : file.lines) {
    if (!line.is_deleted) listed_hunks.insert(untested.hunk);
    if (!line.is_deleted || !listed_hunks.contains(untested.hunk))
      groups[{line.is_deleted, untested.reason}].push_back(line.number);
  }
  for (const auto& [kind, numbers] : groups) {
    const auto [is_deleted, reason] = kind;
    const Names& built = is_deleted ? changes.old_architectures : changes.architectures;
    const std::string uncompiled =
        fmt::format("was not compiled{}{}", built.empty() ? "" : " for ", fmt::join(built, " or "));
    sentences.push_back(fmt::format("{}:{} {}, but {}", is_deleted ? file.old_name : name,
                                    ranges_text(numbers),
                                    is_deleted ? "of the old kernel was deleted" : "changed",
                                    reason == Untested::never_ran ? "never ran" : uncompiled));
  }
}

bool is_uncompiled(const std::pair<const ChangedLine, UntestedLine>& line) {
  return line.second.reason == Untested::not_compiled;
}

}  // namespace

UntestedChanges untested_changes(const NamedTarget& before, const NamedTarget& after) {
  return changes_between(before, after, true);
}

UntestedChanges uncompiled_changes(const NamedTarget& before, const NamedTarget& after) {
  return changes_between(before, after, false);
}

void merge(UntestedChanges& all, const UntestedChanges& more) {
  for (const auto& [name, file] : more.files) {
    auto& lines = all.files.try_emplace(name, file).first->second.lines;
    std::erase_if(lines, [&](const auto& line) { return !file.lines.contains(line.first); });
    for (auto& [line, untested] : lines)
      untested.reason = std::min(untested.reason, file.lines.at(line).reason);
  }
  all.branches.insert(more.branches.begin(), more.branches.end());
  for (const auto list : {&UntestedChanges::old_architectures, &UntestedChanges::architectures,
                          &UntestedChanges::other_reasons}) {
    for (const std::string& item : more.*list) add_once(all.*list, item);
  }
}

bool depends_on_architecture(const NamedTarget& named) {
  if (named.target.python || named.origin.file.empty()) return false;
  return std::ranges::any_of(device_code_of(named).files, [](const auto& file) {
    return std::ranges::any_of(file.second.statements, uses_architecture);
  });
}

bool may_need_other_builds(const UntestedChanges& so_far) {
  return !so_far.branches.empty() || std::ranges::any_of(so_far.files, [](const auto& file) {
    return std::ranges::any_of(file.second.lines, is_uncompiled);
  });
}

bool is_needed(const UntestedChanges& build, const UntestedChanges& so_far) {
  if (!std::ranges::includes(so_far.branches, build.branches)) return true;
  return std::ranges::any_of(build.files, [&](const auto& built) {
    const auto file = so_far.files.find(built.first);
    return file != so_far.files.end() &&
           std::ranges::any_of(file->second.lines, [&](const auto& line) {
             return is_uncompiled(line) && !built.second.lines.contains(line.first);
           });
  });
}

Names sentences_of(const UntestedChanges& changes) {
  Names sentences = changes.other_reasons;
  for (const auto& [name, file] : changes.files) add_sentences(name, file, changes, sentences);
  return sentences;
}

}  // namespace kernfuzz
