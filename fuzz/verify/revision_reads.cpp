#include "fuzz/verify/revision_reads.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/runner/compile_flags.hpp"
#include "core/runner/process.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNamedFiles = 5;

bool is_plain_file(const Path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

bool have_same_bytes(const Path& one, const Path& other) {
  return is_plain_file(one) && is_plain_file(other) && fs::file_size(one) == fs::file_size(other) &&
         read_bytes(one) == read_bytes(other);
}

/// The least time there is, for a file that is gone.
fs::file_time_type written_at(const Path& path) {
  std::error_code error;
  return fs::last_write_time(path, error);
}

bool has_extension(const Path& path, std::initializer_list<std::string_view> extensions) {
  return contains(extensions, path.extension().string());
}

/// How the working tree differs from a revision. Paths are relative to its top.
struct TreeChanges {
  std::set<Path> changed;    ///< Edited, added or deleted, of those that git tracks.
  std::set<Path> untracked;  ///< But not ignored.
  std::set<Path> taken;      ///< Those that the target has read from the revision.
  fs::file_time_type start;  ///< When the target was first built or loaded.
};

TreeChanges changes_since(const Revision& revision, const Names& read, fs::file_time_type start) {
  TreeChanges changes{.start = start};
  for (const auto& [folder, commit, is_available] : revision.checkouts()) {
    if (!is_available) continue;
    const Path repository = revision.top() / folder;
    // `git diff` would write the index. This also lists files that were only touched.
    for (const std::string& name : git_list(repository, {"diff-index", "--name-only", "-z",
                                                         "--ignore-submodules", commit, "--"})) {
      if (!have_same_bytes(repository / name, revision.root() / folder / name))
        changes.changed.insert(folder / name);
    }
    for (const std::string& name :
         git_list(repository, {"ls-files", "-z", "--others", "--exclude-standard"}))
      changes.untracked.insert(folder / name);
  }
  const std::string root = revision.root() / "";
  for (const std::string& file : read) {
    if (file.starts_with(root))
      changes.taken.insert(Path(file.substr(root.size())).lexically_normal());
  }
  return changes;
}

bool is_named_cache(const Path& folder) {
  constexpr std::array kVariables{"XDG_CACHE_HOME", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"};
  return folder == real_path(cache_root()) ||
         std::ranges::any_of(kVariables, [&](const char* name) {
           return !variable(name).empty() && folder == real_path(variable(name));
         });
}

/// In an environment, a tool's cache, a package's metadata or a clone of another repository.
bool belongs_to_a_tool(const Path& place, const Revision& revision) {
  for (Path folder = place.parent_path(); !folder.empty(); folder = folder.parent_path()) {
    const auto holds = [&](const char* name) {
      std::error_code error;
      return fs::exists(revision.top() / folder / name, error);
    };
    if (std::error_code error; fs::exists(revision.root() / folder, error)) return false;
    const std::string name = folder.filename();
    if (holds("pyvenv.cfg") || holds("conda-meta") || holds(".git") || name == ".git" ||
        name == ".triton" || name == ".cache" || is_named_cache(revision.top() / folder) ||
        has_extension(folder, {".egg-info", ".dist-info"}))
      return true;
  }
  return false;
}

// Git does not say what a build has made a file from. As for make, it may be any older file. A
// library may also be left from an earlier edit of its source.
bool may_be_made_from(const Path& product, const Path& source, bool is_taken) {
  if (has_extension(source, {".md", ".rst"}) || source.filename().string().starts_with('.'))
    return false;
  const bool is_newer = written_at(product) >= written_at(source);
  if (!is_binary_file(product)) return is_newer && !is_taken;
  if (has_extension(source, {".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc"}))
    return is_newer || !is_taken;
  return !is_taken && (is_newer || is_source_file(source));
}

/// Why a file of the working tree cannot stand for the revision's; empty if it can.
std::string objection_to(const Path& place, const Revision& revision, const TreeChanges& changes) {
  const Path file = revision.top() / place;
  const Path copy = revision.root() / place;
  for (const Checkout& checkout : revision.checkouts()) {
    if (!checkout.is_available && place.string().starts_with((checkout.folder / "").string())) {
      return fmt::format("and the submodule {} does not have the commit {:.7}; fetch it there",
                         shown_path(revision.top() / checkout.folder), checkout.commit);
    }
  }
  // A link of the revision's that leads to the working tree is judged where it leads.
  if (is_plain_file(copy) && !place_in(revision.root(), real_path(copy)).empty()) {
    if (have_same_bytes(file, copy)) return "";
    return is_binary_file(file) ? "where it has changed; name it with --source"
                                : "where it has changed; let -I or an import find it";
  }
  if (!is_plain_file(file) || real_path(file) != file) return "";
  // The target's own output; but an editable install may rebuild its extension as it is imported.
  if (!is_binary_file(file) && written_at(file) > changes.start &&
      written_at(file) <= fs::file_time_type::clock::now())
    return "";
  const std::string keep = fmt::format("--keep {}", shown_path(file));
  if (!changes.changed.contains(place) && belongs_to_a_tool(place, revision)) return "";
  if (changes.changed.contains(place) || (changes.untracked.contains(place) &&
                                          !is_binary_file(file) && fs::exists(copy.parent_path())))
    return fmt::format("and the revision has no such file; if both sides are to use it, add {}",
                       keep);
  for (const Path& source : changes.changed) {
    if (!may_be_made_from(file, revision.top() / source, changes.taken.contains(source))) continue;
    return fmt::format(
        "where it may have been built from the changed {}; build that with --source, or if it was "
        "not, add {} (or its folder)",
        shown_path(revision.top() / source), keep);
  }
  return "";
}

/// The changed file of which this is a copy, as an install makes; empty if there is none.
Path original_of(const Path& file, const Revision& revision, const TreeChanges& changes) {
  for (const Path& place : changes.changed) {
    if (place.filename() == file.filename() && is_plain_file(revision.root() / place) &&
        have_same_bytes(file, revision.top() / place) && !fs::is_empty(file))
      return revision.top() / place;
  }
  return {};
}

/// What follows "it reads"; empty if the file is as it was.
std::string objection_to_read(const std::string& file, const Revision& revision,
                              const TreeChanges& changes) {
  const Path real = real_path(file);
  const std::string root = revision.root() / "";
  if (real.string().starts_with(root) || revision.keeps(real)) return "";
  const Path reached = place_in(revision.top(), real);
  // Also as it was named, in case a link on the way has changed.
  for (const Path& place :
       {file.starts_with(root) ? Path() : place_in(revision.top(), file), reached}) {
    const std::string objection = place.empty() ? "" : objection_to(place, revision, changes);
    if (!objection.empty())
      return fmt::format("{} from the working tree, {}", shown_path(revision.top() / place),
                         objection);
  }
  if (!reached.empty() && is_plain_file(revision.root() / reached)) return "";
  const Path original = original_of(real, revision, changes);
  return original.empty()
             ? ""
             : fmt::format("{}, which is a copy of the changed {}; use that file itself",
                           shown_path(real), shown_path(original));
}

}  // namespace

std::string shown_path(const Path& path) {
  const Path place = place_in(fs::current_path(), path);
  return place.empty() ? path : place;
}

Names changed_files_among(const Names& read, const Revision& revision, fs::file_time_type start) {
  if (revision.is_working_tree()) return {};
  const TreeChanges changes = changes_since(revision, read, start);
  Names sentences;
  for (const std::string& file : std::set(read.begin(), read.end())) {
    const std::string objection = objection_to_read(file, revision, changes);
    const std::string sentence =
        fmt::format("the kernel at {} reads {}", revision.title(), objection);
    if (!objection.empty() && !contains(sentences, sentence)) sentences.push_back(sentence);
    if (sentences.size() == kMaxNamedFiles) break;
  }
  return sentences;
}

}  // namespace kernfuzz
