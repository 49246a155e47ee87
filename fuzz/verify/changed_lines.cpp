#include "fuzz/verify/changed_lines.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/index_ranges.hpp"
#include "core/runner/run_program.hpp"
#include "fuzz/verify/outline_diff.hpp"
#include "fuzz/verify/revision_reads.hpp"
#include "fuzz/verify/untested_code.hpp"

namespace kernfuzz {
namespace {

/// One side of a patch.
struct PatchSide {
  const Origin& origin;
  DeviceCode code;
  UntestedCode untested;
  std::set<std::string> function_texts;

  explicit PatchSide(const NamedTarget& named)
      : origin(named.origin), code(device_code_of(named)), untested(code, named.target) {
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

using UntestedLines = std::map<Untested, LineSet>;

void note_lines(Untested reason, const SourceStatement& statement, UntestedLines& lines) {
  if (reason == Untested::no) return;
  for (int64_t line = statement.lines.first; line <= statement.lines.last; ++line)
    lines[reason].insert(line);
}

void add_sentences(const UntestedLines& untested, const std::string& file, std::string_view change,
                   const std::string& arch, Names& sentences) {
  for (const auto& [reason, lines] : untested) {
    const std::string ranges = ranges_text(std::vector(lines.begin(), lines.end()));
    const std::string uncompiled =
        arch.empty() ? "was not compiled" : "was not compiled for " + arch;
    sentences.push_back(fmt::format("{}:{} {}, but {}", file, ranges, change,
                                    reason == Untested::never_ran ? "never ran" : uncompiled));
  }
}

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
                    UntestedLines& lines) {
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
      note_lines(before.untested.of(file, statement), statement, lines);
  }
}

void compare_file(const Path& old_file, const Path& file, PatchSide& before, PatchSide& after,
                  Names& sentences) {
  const Outline none;
  const Outline& old = before.code.files.contains(old_file) ? before.code.files.at(old_file) : none;
  const Outline& now = after.code.files.at(file);
  const std::map<size_t, std::string> functions = function_texts_in(now);
  UntestedLines changed;
  UntestedLines deleted;
  for (const Hunk& hunk : hunks_between(old, now)) {
    // A new #if alters nothing but what it holds, unless it replaces one that was skipped too.
    const bool replaces_skipped =
        std::ranges::any_of(hunk.removed, [](const SourceStatement& some) {
          return some.kind == StatementKind::condition && some.skipped != Skipped::no;
        });
    bool is_reported = false;
    for (const SourceStatement& statement : hunk.added) {
      const size_t function = outer_function_of(now, statement);
      const bool was_moved =
          function != 0 && before.function_texts.contains(functions.at(function));
      if (was_moved || !(does_something(statement) || replaces_skipped)) continue;
      const Untested reason = after.untested.of(file, statement);
      note_lines(reason, statement, changed);
      is_reported |= reason != Untested::no;
    }
    if (!is_reported) note_deletions(hunk, old_file, before, after, deleted);
  }
  add_sentences(changed, shown_path(after.in_working_tree(file)), "changed", after.code.arch,
                sentences);
  add_sentences(deleted, shown_path(before.in_working_tree(old_file)),
                "of the old kernel was deleted", before.code.arch, sentences);
}

// Two files that were named one by one may be two kernels, and not a kernel and its patch.
bool are_versions(const PatchSide& before, const PatchSide& after) {
  if (after.origin.revision) return true;
  const auto old = before.code.files.find(real_path(before.origin.file));
  const auto now = after.code.files.find(real_path(after.origin.file));
  return old == before.code.files.end() || now == after.code.files.end() ||
         have_most_in_common(old->second, now->second);
}

Names untested_lines(const NamedTarget& old_target, const NamedTarget& new_target) {
  if (old_target.origin.file.empty() || new_target.origin.file.empty()) return {};
  PatchSide before(old_target);
  PatchSide after(new_target);
  const bool same_language =
      old_target.target.python.has_value() == new_target.target.python.has_value();
  if (!after.origin.revision && (before.code.files.empty() || !same_language)) return {};
  if (!are_versions(before, after)) return {};
  Names sentences;
  for (const auto& [file, outline] : after.code.files) {
    const Path old_file = older_version_of(file, before, after);
    if (!old_file.empty() && (!exists(old_file) || read_bytes(old_file) != read_bytes(file)))
      compare_file(old_file, file, before, after, sentences);
  }
  return sentences;
}

}  // namespace

Names untested_changes(const NamedTarget& before, const NamedTarget& after) {
  try {
    return concatenated({before.origin.changed_files_read(), after.origin.changed_files_read(),
                         untested_lines(before, after)});
  } catch (const std::runtime_error& error) {
    // The findings are still to be reported.
    return {
        fmt::format("it cannot be told whether the changed lines were tested: {}", error.what())};
  }
}

}  // namespace kernfuzz
